//! From elements to a tensor, in any layout that can hold them.

use sinew_ops_core::{Element, Result, Scalar, Tensor, with_dtype};

use super::array::{Array, places};
use crate::{Dice, device};

impl Array {
    /// The contiguous tensor on the tests' device.
    pub fn tensor(&self) -> Tensor {
        with_dtype!(self.dtype, T => {
            let elements = self.data.iter().map(|&x| T::from_scalar(Scalar::Float(x))).collect();
            Tensor::from_vec::<T>(elements, &self.shape, device()).unwrap()
        })
    }

    /// A view with its axes in any order, with offsets and steps, and broadcast where the elements repeat. Its gaps
    /// hold NaN or the largest integer. The last element is often the last of its memory.
    pub(super) fn view(&self, dice: &mut Dice) -> Result<Tensor> {
        let rank = self.rank();
        if is_vast(&self.shape) || dice.below(5) == 0 {
            return Ok(self.tensor());
        }
        if rank == 0 {
            return self.reshape(&[1]).view(dice)?.at(0, 0);
        }
        let mut order: Vec<usize> = (0..rank).collect();
        match dice.below(3) {
            0 => dice.shuffle(&mut order),
            1 if rank > 2 => order[1..].rotate_left(1),
            _ => {}
        }
        let mut kept = self.clone();
        for axis in (0..rank).filter(|&axis| self.repeats(axis)) {
            kept = kept.slices(axis, [0]);
        }
        // The positions before the first element, between two and after the last.
        let mut gaps = vec![[0; 3]; rank];
        for _ in 0..dice.below(3) {
            gaps[dice.below(rank)] = [dice.pick(&[0, 1, 3]), dice.pick(&[0, 0, 1, 2]), dice.pick(&[0, 0, 1])];
        }
        let span = |axis: usize| (kept.shape[axis] * (gaps[axis][1] + 1)).saturating_sub(gaps[axis][1]);
        let sizes: Vec<_> = order.iter().map(|&axis| gaps[axis][0] + span(axis) + gaps[axis][2]).collect();
        let blank = if self.dtype.is_float() { f64::NAN } else { f64::MAX };
        let mut memory = Self::new(&sizes, self.dtype, vec![blank; sizes.iter().product()]);

        let mut back: Vec<usize> = (0..rank).collect();
        back.sort_by_key(|&position| order[position]);
        let strides: Vec<_> = back.iter().map(|&position| memory.steps()[position]).collect();
        let steps: Vec<_> = strides.iter().zip(&gaps).map(|(stride, gaps)| stride * (gaps[1] + 1)).collect();
        let offset = strides.iter().zip(&gaps).map(|(stride, gaps)| stride * gaps[0]).sum();
        places(&kept.shape, &steps, offset).into_iter().zip(&kept.data).for_each(|(at, &x)| memory.data[at] = x);

        let mut view = memory.tensor().permute(back)?;
        for (axis, &[before, between, _]) in gaps.iter().enumerate() {
            view = view.slice_step(axis, before as isize..(before + span(axis)) as isize, between + 1)?;
        }
        view.broadcast_to(&self.shape)
    }

    fn repeats(&self, axis: usize) -> bool {
        let (step, size) = (self.steps()[axis], self.shape[axis]);
        let as_before =
            |at: usize| (at / step).is_multiple_of(size) || self.data[at].to_bits() == self.data[at - step].to_bits();
        size > 1 && (0..self.data.len()).all(as_before)
    }
}

/// Whether a loop over the elements, or over the other axes of an empty tensor, would take too long.
pub(super) fn is_vast(shape: &[usize]) -> bool {
    shape.iter().fold(1usize, |len, &size| len.saturating_mul(size.max(1))) > 1 << 21
}
