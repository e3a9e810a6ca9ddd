//! The steps that a layer is asked to do along with its own.

use sinew_ops_core::Tensor;
use sinew_ops_core::extend::Meta;
use sinew_ops_core::fusion::{Activation, Epilogue};

use crate::{Pass, Result, Value};

/// The steps after a layer that [fuse](crate::Role::fuse) with it, in the order of these fields.
///
/// [`Layer::forward_with`](crate::Layer::forward_with) does as many of them as it can, from the first on, and takes
/// those out. [`finish`](Self::finish) runs the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tail<'a> {
    /// A batch norm after a convolution, or a maxout after windows.
    pub layer: Option<Pass<'a>>,
    /// What an enclosing [`residual`](crate::residual) or [`add`](crate::add) adds. Nobody has checked its shape yet.
    pub residual: Option<&'a Value>,
    /// The function of an activation layer.
    pub activation: Activation,
    /// The layer that adds the residual, which is to blame if that doesn't fit.
    pub(super) adder: Option<Pass<'a>>,
}

impl Tail<'_> {
    /// Runs the steps on `y`, one by one.
    pub fn finish(self, mut y: Value) -> Result<Value> {
        if let Some(layer) = self.layer {
            y = layer.forward(&y.dequantized()?)?;
        }
        if let Some(residual) = self.residual {
            let sum = super::sum(residual, &y);
            y = if let Some(adder) = self.adder { adder.blame(sum) } else { sum }?;
        }
        match self.activation {
            Activation::Identity => Ok(y),
            activation => y.dequantized()?.map_array(|y| activation.apply(y)),
        }
    }

    /// Gives `op` the steps as its epilogue, if `is_like_result` agrees to the residual. Otherwise `op` gets an empty
    /// one, and they run after it.
    pub fn run(
        self,
        is_like_result: impl FnOnce(&Meta) -> bool,
        op: impl FnOnce(Epilogue<'_>) -> Result<Tensor>,
    ) -> Result<Value> {
        let epilogue = Epilogue::new().activation(self.activation);
        match (self.layer, self.residual) {
            (None, None) => op(epilogue).map(Value::Array),
            (None, Some(Value::Array(residual))) if is_like_result(residual.meta()) => {
                op(epilogue.residual(residual)).map(Value::Array)
            }
            _ => self.finish(op(Epilogue::new())?.into()),
        }
    }
}
