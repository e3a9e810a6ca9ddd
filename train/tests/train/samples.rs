//! Small data sets and models. The data is the same to the bit on every machine, as a fingerprint needs.

use sinew_layers::{Init, Model, Value, batch_norm, chain, relu, softmax};
use sinew_ops_core::{Device, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_train::Dataset;

/// Points whose class is their largest coordinate.
pub(crate) fn grid(count: usize) -> (Tensor, Tensor) {
    let coordinates = (0..3 * count).map(|at| (at * at * 37 % 101) as f32 / 32.0 - 1.5).collect();
    let x = Tensor::from_vec(coordinates, [count, 3], cpu()).unwrap();
    (x.clone(), x.argmax(1).unwrap())
}

/// Eleven sequences of very different lengths, from [`grid`].
pub(crate) fn sequences() -> (Vec<Tensor>, Vec<Tensor>) {
    let (lengths, (x, y)) = ([1, 9, 2, 0, 14, 3, 1, 7, 0, 2, 5], grid(44));
    (x.split(lengths, 0).unwrap(), y.split(lengths, 0).unwrap())
}

/// The same examples, without a fingerprint.
pub(crate) struct Own(pub(crate) (Tensor, Tensor));

impl Dataset for Own {
    fn count(&self) -> Result<usize> {
        self.0.count()
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        self.0.batch(indices, device)
    }
}

/// Sequences in, and one array of all their labels out.
pub(crate) struct Words(pub(crate) (Vec<Tensor>, Vec<Tensor>));

impl Dataset for Words {
    fn count(&self) -> Result<usize> {
        self.0.count()
    }

    fn batch(&self, indices: &[usize], device: Device) -> Result<(Value, Value)> {
        let (x, labels) = self.0.batch(indices, device)?;
        Ok((x, Tensor::concat(&labels.tensors(), 0)?.into()))
    }
}

pub(crate) fn initialized(model: impl Into<Model>, init: Init) -> Model {
    let mut model = model.into();
    model.initialize(init).unwrap();
    model
}

/// A classifier for [`grid`] with running statistics.
pub(crate) fn normalized(dropout: f64) -> Model {
    initialized(chain((relu(4).inputs(3).dropout(dropout), batch_norm(4), softmax(3).inputs(4))), Init::new())
}

/// The largest difference between two models' parameters and state.
pub(crate) fn distance(a: &Model, b: &Model) -> f64 {
    let all = |model: &Model| [model.parameters(), model.state()].concat();
    let gap = |(a, b): (&Tensor, &Tensor)| a.sub(b)?.abs()?.max(..)?.cast(sinew_ops_core::DType::F64)?.item();
    all(a).iter().zip(&all(b)).map(|pair| gap(pair).unwrap()).max_by(f64::total_cmp).unwrap()
}
