//! The family `tensor_ops`.

use sinew_ops_core::{Axes, Tensor};

use super::Found;
use crate::conformance::case::Outcome;
use crate::conformance::op::Call;

struct Reduced {
    axes: Option<Vec<isize>>,
    keep: bool,
}

impl Axes for Reduced {
    fn list(&self) -> Option<Vec<isize>> {
        self.axes.clone()
    }

    fn keep(&self) -> bool {
        self.keep
    }
}

pub(super) fn call(name: &str, call: &Call<'_>) -> Found {
    let Some(x) = call.optional(0) else { return Ok(None) };
    let (y, axis) = (|| call.tensor(1), || call.arg::<isize>("axis"));
    let over = |axes| Outcome::Ok(Reduced { axes, keep: call.arg_or("keepdims", false)? });
    let output = match name {
        "add" => x + y()?,
        "sub" => x - y()?,
        "mul" => x * y()?,
        "div" => x / y()?,
        "pow" => x.pow(y()?),
        "maximum" => x.maximum(y()?),
        "minimum" => x.minimum(y()?),
        "neg" => -x,
        "sin" => x.sin(),
        "cos" => x.cos(),
        "exp" => x.exp(),
        "log" => x.log(),
        "sqrt" => x.sqrt(),
        "tanh" => x.tanh(),
        "abs" => x.abs(),
        "relu" => x.relu(),
        "sigmoid" => x.sigmoid(),
        "softplus" => x.softplus_with(call.arg_or("beta", 1.0)?, call.arg_or("threshold", 20.0)?),
        "eq" => x.eq(y()?),
        "ne" => x.ne(y()?),
        "lt" => x.lt(y()?),
        "le" => x.le(y()?),
        "gt" => x.gt(y()?),
        "ge" => x.ge(y()?),
        "where" => x.select(y()?, call.tensor(2)?),
        "sum" => x.sum(over(call.arg("axes")?)?),
        "mean" => x.mean(over(call.arg("axes")?)?),
        "max" => x.max(over(call.arg("axes")?)?),
        "argmax" => x.argmax(over(call.arg::<Option<isize>>("axis")?.map(|axis| vec![axis]))?),
        "log_softmax" => x.log_softmax(axis()?),
        "flatten" => x.flatten(call.arg_or("start_axis", 0)?, call.arg_or("end_axis", -1)?),
        "reshape" => x.reshape(call.arg::<Vec<isize>>("shape")?),
        "permute" => x.permute(call.arg::<Vec<isize>>("axes")?),
        "concat" => {
            Tensor::concat(&(0..call.inputs.len()).map(|at| call.tensor(at)).collect::<Outcome<Vec<_>>>()?, axis()?)
        }
        "slice" => {
            x.slice_step(axis()?, call.arg_or("start", 0)?..call.arg_or("stop", isize::MAX)?, call.arg_or("step", 1)?)
        }
        "gather" => x.gather(y()?, axis()?),
        "one_hot" => x.one_hot(call.arg("num_classes")?),
        "matmul" => x.matmul(y()?),
        "layer_norm" => x.layer_norm(
            call.arg::<Vec<usize>>("shape")?,
            call.optional(1),
            call.optional(2),
            call.arg_or("eps", 1e-5)?,
        ),
        "add_update" => {
            let mut dest = x.clone();
            dest.add_update(y()?, call.arg_or("alpha", 1.0)?, call.arg_or("beta", 1.0)?, call.arg_or("bias", 0.0)?)
                .map(|()| dest)
        }
        "cond_take" => {
            let (values, positions) = y()?.cond_take(x)?;
            return Ok(Some(vec![values.into(), positions.into()]));
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![output?.into()]))
}
