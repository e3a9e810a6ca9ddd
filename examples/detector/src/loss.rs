//! What each stage should have said.

use sinew_autodiff::vmap;
use sinew_layers::Value;
use sinew_losses::{Reduction, cross_entropy, sigmoid_focal_loss, smooth_l1_loss};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_vision::box_iou;

use crate::boxes::{anchors, offsets};
use crate::scenes::BACKGROUND;

pub(crate) fn both_stages(guesses: &Value, truths: &Value) -> Result<Tensor> {
    let ([first, proposals, second], truths) = (guesses.tuple()?, truths.array()?);
    let (first, second) = (first.array()?, second.array()?);

    let anchors = anchors()?.broadcast_to([first.size(0)?, first.size(1)?, 4])?;
    let targets = Targets::new(anchors, truths, 0.4)?;
    let presence = sigmoid_focal_loss(&first.at(2, 4)?, &targets.matched, Some(0.25), 2.0, Reduction::Sum)?;
    let proposing = (presence + targets.misplacement(first)) / targets.count()?;

    let targets = Targets::new(proposals.array()?.clone(), truths, 0.5)?;
    let naming =
        cross_entropy(&second.slice(2, 4..)?.flatten(0, 1)?, &targets.classes.flatten(0, 1)?, Reduction::Mean)?;
    proposing + naming + (targets.misplacement(second)? / targets.count())?
}

/// For each of `[n, boxes]`, the truth that it overlaps most.
struct Targets {
    matched: Tensor,
    classes: Tensor,
    offsets: Tensor,
}

impl Targets {
    fn new(boxes: Tensor, truths: &Tensor, least_iou: f64) -> Result<Self> {
        let in_one_image = |(boxes, truths): &(Tensor, Tensor)| {
            let iou = box_iou(boxes, &truths.slice(1, ..4)?)?;
            let (nearest, matched) = (truths.take(&iou.argmax(1)?, 0)?, iou.max(1)?.ge(least_iou)?);
            let classes = matched.select(&nearest.at(1, 4)?.cast(DType::I64)?, BACKGROUND)?;
            Ok([matched, classes, offsets(boxes, &nearest.slice(1, ..4)?)?])
        };
        let [matched, classes, offsets] = vmap(in_one_image)(&(boxes, truths.clone()))?;
        Ok(Self { matched, classes, offsets })
    }

    /// The total error in the offsets of the matched boxes.
    fn misplacement(&self, guesses: &Tensor) -> Result<Tensor> {
        let errors = smooth_l1_loss(&guesses.slice(2, ..4)?, &self.offsets, 0.2, Reduction::None)?;
        self.matched.select(&errors.mean(2)?, 0)?.sum(..)
    }

    fn count(&self) -> Result<Tensor> {
        self.matched.sum(..)?.maximum(1)?.cast(DType::F32)
    }
}
