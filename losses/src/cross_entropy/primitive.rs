//! Cross-entropy as one op, and what it means in plain ones.

use sinew_ops_core::elementwise::Formula;
use sinew_ops_core::extend::{Call, Derivatives, Meta, Primitive, apply, arity, map_all};
use sinew_ops_core::{DType, Result, Tensor};
use sinew_ops_cpu::Cpu;

use super::{CrossEntropy, OP, kernel};

/// Takes predictions with the classes last, and `i64` ids or a distribution for each row. Gives each row's loss.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RowEntropy(pub(super) CrossEntropy);

impl RowEntropy {
    fn has_kernel(&self, pred: &Tensor) -> bool {
        self.0.with_logits && pred.dtype() == DType::F32 && pred.device().is::<Cpu>()
    }

    fn of_ids(&self, pred: &Tensor, ids: &Tensor) -> Result<Tensor> {
        let CrossEntropy { with_logits, smoothing, ignore_index, .. } = self.0;
        let ids = ids.unsqueeze(-1)?;
        // An ignored row is replaced before any logarithm, so that nothing in it reaches a derivative.
        let counted = ignore_index.map(|id| ids.ne(id)).transpose()?;
        let or = |x: &Tensor, blank: i32| counted.as_ref().map_or_else(|| Ok(x.clone()), |rows| rows.select(x, blank));
        let (pred, ids) = (or(pred, 1)?, or(&ids, 0)?);
        let logs = if smoothing > 0.0 {
            let hot = ids.squeeze(-1)?.one_hot(pred.size(-1)?)?.cast(pred.dtype())?;
            self.of_distribution(&pred, &hot)?.unsqueeze(-1)?
        } else if with_logits {
            pred.log_softmax(-1)?.gather(&ids, -1)?.neg()?
        } else {
            pred.gather(&ids, -1)?.log()?.neg()?
        };
        or(&logs, 0)?.squeeze(-1)
    }

    /// A class that is impossible in both distributions costs nothing.
    fn of_distribution(&self, pred: &Tensor, label: &Tensor) -> Result<Tensor> {
        static OF_LOG: Formula<2> = Formula::new(OP, ["pred", "label"], |[log, target]| {
            [-(target * (target.eq(0.0) & log.eq(f64::NEG_INFINITY)).select(0.0, log))]
        });
        static OF_PROBABILITY: Formula<2> = Formula::new(OP, ["pred", "label"], |[pred, target]| {
            [-(target * (target.eq(0.0) & pred.eq(0.0)).select(1.0, pred).log())]
        });
        let smoothing = self.0.smoothing;
        let target = label.mul(1.0 - smoothing)?.add(smoothing / pred.size(-1)? as f64)?;
        match self.0.with_logits {
            true => OF_LOG.apply([(&pred.log_softmax(-1)?).into(), (&target).into()])?.sum(-1),
            false => OF_PROBABILITY.apply([pred.into(), (&target).into()])?.sum(-1),
        }
    }
}

impl Primitive for RowEntropy {
    fn name(&self) -> &'static str {
        OP
    }

    fn infer(&self, inputs: &[&Meta]) -> Result<Vec<Meta>> {
        let [pred, _] = arity(self, inputs)?;
        Ok(vec![pred.with_shape(&pred.shape[..pred.rank() - 1])])
    }

    fn kernel(&self, inputs: &[&Tensor], _: &[Meta]) -> Result<Option<Vec<Tensor>>> {
        let [pred, label] = arity(self, inputs)?;
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(pred.device()) {
            return Ok(super::cuda::forward(gpu, &self.0, pred, label)?.map(|losses| vec![losses]));
        }
        if label.dtype().is_integer() && label.device().is::<Cpu>() {
            kernel::check_ids(label, pred.size(-1)?, self.0.ignore_index)?;
        }
        self.has_kernel(pred).then(|| Ok(vec![kernel::forward(&self.0, pred, label)?])).transpose()
    }

    fn decompose(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let [pred, label] = arity(self, inputs)?;
        Ok(vec![if label.dtype().is_integer() { self.of_ids(pred, label) } else { self.of_distribution(pred, label) }?])
    }

    fn backward_kernel(
        &self,
        call: &Call<'_>,
        cotangents: &[Option<Tensor>],
        wanted: &[bool],
    ) -> Result<Option<Derivatives>> {
        let ([pred, label], [Some(d_loss)], [true, false]) = (call.inputs, cotangents, wanted) else { return Ok(None) };
        #[cfg(feature = "cuda")]
        if let Some(gpu) = sinew_ops_cuda::Cuda::of(pred.device()).filter(|_| self.0.with_logits) {
            return Ok(Some(vec![Some(super::cuda::backward(gpu, &self.0, pred, label, d_loss)?), None]));
        }
        self.has_kernel(pred).then(|| Ok(vec![Some(kernel::backward(&self.0, pred, label, d_loss)?), None])).transpose()
    }

    fn batch(&self, inputs: &[&Tensor], mapped: &[bool]) -> Result<Vec<Tensor>> {
        apply(self, &map_all(inputs, mapped)?.iter().collect::<Vec<_>>())
    }
}
