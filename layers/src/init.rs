//! Initializing a model from samples of its input and output.

use std::sync::Arc;

use sinew_ops_core::{DType, Device, Key, Tensor};
use sinew_ops_cpu::cpu;

use crate::pass::Run;
use crate::{Context, Initializer, Mode, Model, Result, Value};

/// What [`Model::initialize`] goes by: optional samples, a seed, a device and a dtype. Each layer's
/// [`init`](crate::Layer::init) gets one that holds the samples that reach it.
#[derive(Clone, Debug, Default)]
pub struct Init {
    x: Option<Value>,
    y: Option<Value>,
    context: Context,
    seed: u64,
    device: Option<Device>,
    dtype: Option<DType>,
    draws: u64,
    /// The way down to the layer that failed.
    failed_in: Vec<usize>,
}

/// # Setting up
impl Init {
    /// No samples, and seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// A sample input. It gives the input widths, and is run through the model to find mismatches.
    #[must_use]
    pub fn input(self, x: impl Into<Value>) -> Self {
        Self { x: Some(x.into()), ..self }
    }

    /// A sample output, or a vector of class ids. It gives the last layer its width, if that is unset.
    #[must_use]
    pub fn output(self, y: impl Into<Value>) -> Self {
        Self { y: Some(y.into()), ..self }
    }

    /// The context that goes with the sample input.
    #[must_use]
    pub fn context(self, context: Context) -> Self {
        Self { context, ..self }
    }

    /// The seed of the parameters, and of the dropout in [`Model::begin_update`].
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Where the parameters go. The default is where the sample input is, or else where the model is.
    #[must_use]
    pub fn device(self, device: Device) -> Self {
        Self { device: Some(device), ..self }
    }

    /// The parameters' dtype. The default is that of the sample input if it is a float, or else `f32`.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }
}

/// # In a layer
impl Init {
    /// The sample input.
    pub fn x(&self) -> Option<Value> {
        self.x.clone()
    }

    /// The sample output. Wrappers such as `with_array` leave it in the container that the caller gave.
    pub fn y(&self) -> Option<Value> {
        self.y.clone()
    }

    /// The sample output, if `layer` has an unset `nO` for it to fill, or has no `nO` but a child that does.
    pub fn y_for(&self, layer: &Model) -> Option<Value> {
        self.y().filter(|_| layer.needs_output_width())
    }

    /// The width of the sample input.
    pub fn input_width(&self) -> Option<usize> {
        self.x.as_ref()?.width()
    }

    /// The width of the memory in the sample's context.
    pub fn memory_width(&self) -> Option<usize> {
        self.context.memory.as_ref()?.width()
    }

    /// The width of the sample output. For class ids it is one more than the largest.
    pub fn output_width(&self) -> Result<Option<usize>> {
        let Some(y) = &self.y else { return Ok(None) };
        let mut classes = None;
        for ids in y.tensors().iter().filter(|ids| ids.rank() == 1 && ids.dtype().is_integer() && !ids.is_empty()) {
            let largest = ids.cast(DType::I64)?.max(0)?.item::<i64>()?;
            classes = classes.max(usize::try_from(largest).ok().map(|largest| largest + 1));
        }
        Ok(y.width().or(classes))
    }

    /// Sets `nI` and `nO`, where the layer has them, to the widths of the samples.
    pub fn infer_widths(&self, model: &mut Model) -> Result<()> {
        model.infer_dim("nI", self.input_width())?;
        model.infer_dim("nO", self.output_width()?)
    }

    /// A number that depends only on the seed, the layer's path and how many were taken before.
    pub fn next_seed(&mut self) -> u64 {
        self.draws += 1;
        derive_seed(self.seed, 2 * self.draws + 1)
    }

    /// A fresh value for a parameter.
    pub fn draw(&mut self, initializer: &Initializer, shape: &[usize]) -> Result<Tensor> {
        let key = Key::new(self.next_seed(), self.device.unwrap_or_else(cpu))?;
        initializer.draw(&key, shape, self.dtype.unwrap_or(DType::F32))
    }

    /// Initializes one child of `model` with the samples that would reach it.
    pub fn child(&mut self, model: &mut Model, index: usize, x: Option<Value>, y: Option<Value>) -> Result<()> {
        let (seed, device) = (derive_seed(self.seed, 2 * index as u64), self.device.map(|at| model.child_device(at)));
        let mut init = Self { x, y, seed, device, dtype: self.dtype, context: self.context.clone(), ..Self::default() };
        let result = model.child_mut(index)?.run_init(&mut init);
        result.inspect_err(|_| self.failed_in = [&[index], &init.failed_in[..]].concat())
    }

    /// What an initialized child of `model` makes of a sample, if there is one.
    pub fn predict(&mut self, model: &Model, index: usize, x: Option<&Value>) -> Result<Option<Value>> {
        let (child, mode) = (model.child(index)?, Mode::predict().with_context(self.context.clone()));
        let run = Run::on_sample(child, &mode);
        let result = x.map(|x| run.root().forward(x)).transpose();
        result.inspect_err(|_| self.failed_in = [vec![index], run.failed_in()].concat())
    }
}

/// SplitMix64's output number `stream` for a seed that was itself mixed first, so that near seeds share no streams.
pub(crate) fn derive_seed(seed: u64, stream: u64) -> u64 {
    let mix = |z: u64| {
        let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    };
    mix(mix(seed).wrapping_add(stream.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15)))
}

/// # Initializing
impl Model {
    /// Infers the unset dimensions, and draws every parameter that has no value yet. Those that have one keep it, so
    /// a pretrained part survives; [`reset`](Self::reset) forgets them. After an error the model is as it was.
    pub fn initialize(&mut self, mut init: Init) -> Result<()> {
        let samples = init.x.as_ref().map(Value::tensors).unwrap_or_default();
        init.device = init.device.or(samples.first().map(|x| x.device())).or(Some(self.device()));
        init.dtype = init.dtype.or(samples.iter().map(|x| x.dtype()).find(|dtype| dtype.is_float()));
        let device = init.device.unwrap_or_else(cpu);
        init.x = init.x.map(|x| x.to_device(device)).transpose()?;

        let mut model = self.clone();
        model.to_device(device)?;
        // Each layer is run alone on its sample, so until then it needs values of its own.
        let ties = model.tied_paths();
        model.untie();
        model.run_init(&mut init).map_err(|error| model.locate(&init.failed_in, error))?;
        ties.iter().try_for_each(|(alias, owner)| model.tie(alias, owner))?;
        if let Some(x) = init.x.take().filter(|_| model.is_initialized()) {
            model.predict_with::<Value>(x, &Mode::predict().with_context(init.context.clone()))?;
        }
        model.dropout_seed = init.next_seed();
        *self = model;
        Ok(())
    }

    /// Replaces this layer's way of initializing itself and its children. The function may call
    /// [`default_init`](Self::default_init).
    pub fn set_init(&mut self, init: impl Fn(&mut Model, &mut Init) -> Result<()> + Send + Sync + 'static) {
        self.init = Some(Arc::new(init));
    }

    /// What initializing this layer does unless it was [replaced](Self::set_init).
    pub fn default_init(&mut self, init: &mut Init) -> Result<()> {
        self.layer.check(self)?;
        self.layer.clone().init(self, init)?;
        self.draw_missing(init)
    }

    fn run_init(&mut self, init: &mut Init) -> Result<()> {
        match self.init.clone() {
            Some(replaced) => replaced(self, init),
            None => self.default_init(init),
        }
    }
}
