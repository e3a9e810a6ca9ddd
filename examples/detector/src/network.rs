//! The model. Its first stage proposes boxes, and its second classifies and refines each from its pooled features.

use sinew_layers::{Activation, Init, Layer, Model, Pass, Value, activation, chain, conv2d, flatten, linear, relu};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_vision::{RoiAlign, nms, roi_align};

use crate::boxes::{STRIDE, anchors, shift};
use crate::scenes::BACKGROUND;

pub(crate) const PROPOSALS: usize = 16;
const POOLED: [usize; 2] = [6, 6];

const BACKBONE: usize = 0;
const PROPOSER: usize = 1;
const HEAD: usize = 2;

/// Takes `n` images and gives three tensors:
///
/// - `[n, anchors, 5]`: each anchor's offsets, then the logit of there being a digit;
/// - `[n, PROPOSALS, 4]`: the proposed boxes;
/// - `[n, PROPOSALS, 15]`: each proposal's offsets, then the logits of its classes.
pub(crate) fn detector() -> Model {
    let block = |channels, stride| chain((conv2d(channels, 3).stride(stride).padding(1), activation(Activation::Relu)));
    Model::new("detector", TwoStages)
        .with_child(chain((block(16, 2), block(32, 2), block(32, 1))))
        .with_child(chain((block(32, 1), conv2d(5, 3).padding(1))))
        .with_child(chain((flatten(), relu(128), linear(4 + BACKGROUND + 1))))
}

struct TwoStages;

impl Layer for TwoStages {
    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        let images = init.x();
        init.child(model, BACKBONE, images.clone(), None)?;
        let features = init.predict(model, BACKBONE, images.as_ref())?;
        let pooled = |map: &Value| map.map_array(|map| map.narrow(2, 0, POOLED[0])?.narrow(3, 0, POOLED[1]));
        init.child(model, HEAD, features.as_ref().map(pooled).transpose()?, None)?;
        init.child(model, PROPOSER, features, None)
    }

    fn forward(&self, images: &Value, pass: &Pass) -> Result<Value> {
        let features = pass.child(BACKBONE)?.forward(images)?;
        let first = pass.child(PROPOSER)?.forward(&features)?.array()?.flatten(2, 3)?.transpose(1, 2)?;
        let proposals = propose(&first.stop_gradient()?)?;

        let count = proposals.size(0)?;
        let image = Tensor::iota(count, pass.device())?.cast(DType::F32)?.reshape([count, 1, 1])?;
        let rois = Tensor::concat(&[&image.broadcast_to([count, PROPOSALS, 1])?, &proposals], 2)?.flatten(0, 1)?;
        let pooled = roi_align(features.array()?, &rois, &RoiAlign::new(POOLED).spatial_scale(1.0 / STRIDE as f64))?;
        let second =
            pass.child(HEAD)?.forward(&pooled.into())?.array()?.reshape([count as isize, PROPOSALS as isize, -1])?;
        Ok((first, proposals, second).into())
    }
}

/// The likeliest boxes of each image that differ enough from each other.
fn propose(first: &Tensor) -> Result<Tensor> {
    let boxes = shift(&anchors()?, &first.slice(2, ..4)?)?;
    let best = |(boxes, scores): (&Tensor, Tensor)| {
        let kept = nms(boxes, &scores, 0.7, Some(PROPOSALS))?;
        boxes.take(&kept.pad([(0, PROPOSALS - kept.len())], 0)?, 0)
    };
    Tensor::stack(&boxes.unstack(0)?.iter().zip(first.at(2, 4)?.unstack(0)?).map(best).collect::<Result<Vec<_>>>()?, 0)
}
