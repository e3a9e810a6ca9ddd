//! From the model's outputs to detections, and whether those are right.

use std::collections::HashSet;

use sinew_layers::Model;
use sinew_ops_core::{Result, Tensor};
use sinew_vision::{batched_nms, box_iou};

use crate::boxes::shift;
use crate::network::PROPOSALS;
use crate::scenes::BACKGROUND;

const LEAST_SCORE: f32 = 0.5;
const LEAST_IOU: f32 = 0.5;

pub(crate) struct Detection {
    pub(crate) scene: usize,
    pub(crate) corners: Tensor,
    pub(crate) class: usize,
}

/// The digits in all the images, by falling score.
pub(crate) fn detect(model: &Model, images: &Tensor) -> Result<Vec<Detection>> {
    let (_, proposals, second): (Tensor, Tensor, Tensor) = model.predict(images)?;
    let boxes = shift(&proposals, &second.slice(2, ..4)?)?.flatten(0, 1)?;
    let chances = second.slice(2, 4..)?.softmax(2)?.narrow(2, 0, BACKGROUND)?;
    let (scores, classes) = (chances.max(2)?.flatten(0, 1)?, chances.argmax(2)?.to_vec::<i64>()?);
    // One place holds one digit, so all the boxes of an image compete, whatever their classes.
    let scenes = Tensor::iota(scores.len(), images.device())?.floor_div(PROPOSALS)?;
    let kept = batched_nms(&boxes, &scores, &scenes, 0.3, None)?.to_vec::<i64>()?;

    let scores = scores.to_vec::<f32>()?;
    let confident = kept.into_iter().map(|row| row as usize).filter(|&row| scores[row] >= LEAST_SCORE);
    let detection =
        |row: usize| Ok(Detection { scene: row / PROPOSALS, corners: boxes.at(0, row)?, class: classes[row] as usize });
    confident.map(detection).collect()
}

/// Whether each detection covers a digit of its class that no earlier one has claimed.
pub(crate) fn judge(found: &[Detection], truths: &Tensor) -> Result<Vec<bool>> {
    let mut claimed = HashSet::new();
    let is_right = |detection: &Detection| {
        let truths = truths.at(0, detection.scene)?;
        let iou = box_iou(&detection.corners.unsqueeze(0)?, &truths.slice(1, ..4)?)?;
        let iou = truths.at(1, 4)?.eq(detection.class)?.select(&iou, 0)?;
        Ok(iou.max(..)?.item::<f32>()? >= LEAST_IOU
            && claimed.insert((detection.scene, iou.argmax(..)?.item::<i64>()?)))
    };
    found.iter().map(is_right).collect()
}

#[cfg(test)]
mod tests {
    use sinew_ops_cpu::cpu;

    use super::*;
    use crate::scenes;

    #[test]
    fn a_digit_counts_once_in_its_place_and_class() -> Result<()> {
        let truths = Tensor::new([[[0.0f32, 0.0, 10.0, 10.0, 7.0]]], cpu())?;
        let detection =
            |x: f32, class| Ok(Detection { scene: 0, corners: Tensor::new([x, 0.0, x + 10.0, 10.0], cpu())?, class });
        let found: Result<Vec<_>> =
            [detection(0.0, 1), detection(5.0, 7), detection(1.0, 7), detection(0.0, 7)].into_iter().collect();
        assert_eq!(judge(&found?, &truths)?, [false, false, true, false]);
        Ok(())
    }

    #[test]
    fn a_few_scenes_are_learnt_by_heart() -> Result<()> {
        let scenes @ (images, truths) = &scenes::compose(&scenes::digits()?, 2, 0)?;
        let found = detect(&crate::train(scenes, 150)?, images)?;
        assert_eq!(judge(&found, truths)?, vec![true; scenes::count(truths)? as usize]);
        Ok(())
    }
}
