//! Changing the precision of a model.

use sinew_ops_core::{DType, Tensor};

use super::Model;
use crate::{Error, Result};

/// # Precision
impl Model {
    /// The dtype of the first trainable parameter that has a value. Float inputs must have it too.
    pub fn dtype(&self) -> Option<DType> {
        let own = self.slots.iter().filter(|slot| slot.trainable).find_map(|slot| slot.value.as_ref());
        own.map(Tensor::dtype).or_else(|| self.children.iter().find_map(Self::dtype))
    }

    /// Casts the floats among the parameters, their gradients and the state. A value that is too large for `dtype` is
    /// an error, after which the model is as it was.
    ///
    /// ```
    /// use sinew_layers::{DType, Init, Tensor, linear};
    ///
    /// let (x, mut model) = (Tensor::ones([8, 20], DType::F32, sinew_layers::cpu())?, linear(3).build());
    /// model.initialize(Init::new().input(&x))?;
    /// model.cast(DType::BF16)?;
    /// assert_eq!(model.predict::<Tensor>(x.cast(DType::BF16)?)?.dtype(), DType::BF16);
    /// # Ok::<(), sinew_layers::Error>(())
    /// ```
    pub fn cast(&mut self, dtype: DType) -> Result<()> {
        if !dtype.is_float() {
            return Err(Error::argument("cast", "dtype", "a float dtype", dtype));
        }
        let mut cast = self.clone();
        for route in self.routes() {
            cast.follow_mut(&route).cast_own(dtype).map_err(|error| self.locate(&route, error))?;
        }
        *self = cast;
        Ok(())
    }

    fn cast_own(&mut self, dtype: DType) -> Result<()> {
        for slot in &mut self.slots {
            let tensors = [&mut slot.value, &mut slot.grad].into_iter().flatten();
            for tensor in tensors.filter(|tensor| tensor.dtype().is_float()) {
                *tensor = cast_checked(tensor, dtype, &slot.name)?;
            }
        }
        self.layer.check(self)
    }
}

/// The floats of the parameter `name` in `dtype`, or an error if one is too large for that.
pub(crate) fn cast_checked(tensor: &Tensor, dtype: DType, name: &str) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.clone());
    }
    let cast = tensor.cast(dtype)?;
    if dtype == DType::F64 || (dtype == DType::F32 && tensor.dtype().is_half()) {
        return Ok(cast);
    }
    let lost = tensor.is_finite()?.ne(&cast.is_finite()?)?;
    if lost.any(..)?.item::<bool>()? {
        let largest = lost.select(&tensor.abs()?, 0)?.max(..)?;
        return Err(Error::invalid(format_args!("`{name}` reaches {largest}, which is too large for {dtype}")));
    }
    Ok(cast)
}
