//! Writing a model of built-in layers as an ONNX file.

mod activation;
mod layers;
mod writer;

use std::path::Path;

use prost::Message;
use sinew_layers::{Model, cpu};
use sinew_ops_core::{DType, Error, Key, Result, Tensor};

use self::layers::Wire;
use self::writer::{Writer, batch_of};
use crate::{ops, proto};

const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;

/// A model from tensors to tensors on its way to ONNX. The graph takes `input` and gives `output`, with a free batch axis.
///
/// ```
/// use sinew_layers::{Init, chain, relu, softmax};
/// use sinew_onnx::{DType, Export, Tensor, cpu};
///
/// let mut model = chain((relu(16), softmax(3)));
/// model.initialize(Init::new().input(&Tensor::zeros([1, 4], DType::F32, cpu())?))?;
/// let bytes = Export::new(&model, [4]).scale_input([0.0], [16.0]).to_bytes()?;
///
/// let rows = Tensor::ones([5, 4], DType::F32, cpu())?;
/// assert_eq!(sinew_onnx::from_bytes(bytes, cpu())?.predict::<Tensor>(&rows)?.shape(), [5, 3]);
/// # Ok::<(), sinew_onnx::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Export<'a> {
    model: &'a Model,
    example: Vec<usize>,
    input: Option<Scaling>,
    output: Option<Scaling>,
    metadata: Vec<proto::Entry>,
}

#[derive(Clone, Debug)]
struct Scaling {
    means: Vec<f64>,
    deviations: Vec<f64>,
}

impl Scaling {
    /// `f64` where `f32` would round away a thousandth of a deviation, as in dates.
    fn dtype(&self) -> DType {
        let is_far = |(mean, deviation): (&f64, &f64)| mean.abs() > 1e4 * deviation.abs();
        if self.means.iter().zip(&self.deviations).any(is_far) { DType::F64 } else { DType::F32 }
    }

    /// The means and the deviations, shaped to broadcast with an example.
    fn tensors(&self, example: &[usize]) -> Result<[Tensor; 2]> {
        let tensor = |numbers: &Vec<f64>| {
            let vector = ops::vector(numbers.clone(), cpu())?.cast(self.dtype())?;
            match numbers.len() {
                1 => vector.squeeze(0),
                len if example.first() == Some(&len) => ops::along(&vector, 0, example.len()),
                _ => vector.reshape(example),
            }
        };
        Ok([tensor(&self.means)?, tensor(&self.deviations)?])
    }
}

impl<'a> Export<'a> {
    /// `example` is the shape of the input without its batch axis.
    pub fn new(model: &'a Model, example: impl AsRef<[usize]>) -> Self {
        Self { model, example: example.as_ref().to_vec(), input: None, output: None, metadata: Vec::new() }
    }

    /// Gives the model `(input - mean) / deviation`. There is one of each, or one for each channel or element.
    ///
    /// If a mean is over 10,000 times its deviation, the graph takes `f64`, since `f32` would lose what varies.
    pub fn scale_input(self, means: impl Into<Vec<f64>>, deviations: impl Into<Vec<f64>>) -> Self {
        Self { input: Some(Scaling { means: means.into(), deviations: deviations.into() }), ..self }
    }

    /// Gives `output * deviation + mean`, in `f64` on the same terms.
    pub fn scale_output(self, mean: f64, deviation: f64) -> Self {
        Self { output: Some(Scaling { means: vec![mean], deviations: vec![deviation] }), ..self }
    }

    /// Stores a text in the file, which [`Graph::metadata`](crate::Graph::metadata) reads.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.push(proto::Entry { key: key.into(), value: value.into() });
        self
    }

    /// Writes the file, which must be new.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if path.exists() {
            return Err(Error::invalid(format!("{}: it exists already, and is not replaced", path.display())));
        }
        sinew_files::save(path, &self.to_bytes()?)
    }

    /// The bytes of the file. A layer that cannot be exported is an error that names it.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut model = self.model.clone();
        model.to_device(cpu())?;
        model.merge_adapters()?;
        model.cast(DType::F32)?;
        let sample = Key::new(0, cpu())?.normal([&[2], &self.example[..]].concat(), DType::F32)?;
        self.check(&model, &sample)?;
        let bytes = self.file(&model, &sample)?.encode_to_vec();
        if bytes.len() > i32::MAX as usize {
            return Err(Error::invalid("a model of more than 2 GiB cannot be exported to ONNX"));
        }
        Ok(bytes)
    }

    /// Runs the exported layers, since a layer of the user's may have the name of a built-in one.
    fn check(&self, model: &Model, sample: &Tensor) -> Result<()> {
        let bare = Export::new(model, &self.example).file(model, sample)?;
        let got: Tensor = crate::from_bytes(bare.encode_to_vec(), cpu())?.predict(sample)?;
        let expected: Tensor = model.predict(sample)?;
        let largest = |x: &Tensor| x.abs()?.max(..)?.item::<f32>();
        if got.shape() == expected.shape() && largest(&got.sub(&expected)?)? <= 1e-3 * largest(&expected)? {
            return Ok(());
        }
        Err(Error::invalid("the model cannot be exported to ONNX: the graph of its layers gives other outputs"))
    }

    fn file(&self, model: &Model, sample: &Tensor) -> Result<proto::Model> {
        let mut writer = Writer::default();
        let x = Wire { name: self.write_input(&mut writer)?, sample: sample.clone() };
        let y = writer.layer(model, "", &x)?;
        self.write_output(&mut writer, y)?;
        Ok(proto::Model {
            ir_version: IR_VERSION,
            producer_name: "sinew".into(),
            graph: Some(proto::Graph { name: "model".into(), ..writer.graph }),
            opset_import: vec![proto::OperatorSet { domain: String::new(), version: OPSET }],
            metadata_props: self.metadata.clone(),
            functions: Vec::new(),
        })
    }

    fn write_input(&self, writer: &mut Writer) -> Result<String> {
        let dtype = self.input.as_ref().map_or(DType::F32, Scaling::dtype);
        writer.graph.input.push(batch_of("input", dtype, &self.example)?);
        let Some(scaling) = &self.input else { return Ok("input".into()) };
        let [means, deviations] = scaling.tensors(&self.example)?;
        let (means, deviations) = (writer.constant(&means)?, writer.constant(&deviations)?);
        let centred = writer.op("Sub", &["input", &means]);
        let scaled = writer.op("Div", &[&centred, &deviations]);
        if dtype == DType::F32 { Ok(scaled) } else { writer.cast(&scaled, DType::F32) }
    }

    fn write_output(&self, writer: &mut Writer, Wire { mut name, sample }: Wire) -> Result<()> {
        let example = sample.shape().get(1..).unwrap_or(&[]);
        let dtype = self.output.as_ref().map_or(DType::F32, Scaling::dtype);
        if let Some(scaling) = &self.output {
            let [mean, deviation] = scaling.tensors(example)?;
            let (mean, deviation) = (writer.constant(&mean)?, writer.constant(&deviation)?);
            name = writer.cast(&name, dtype)?;
            name = writer.op("Mul", &[&name, &deviation]);
            name = writer.op("Add", &[&name, &mean]);
        }
        let last = proto::Node {
            op_type: "Identity".into(),
            input: vec![name],
            output: vec!["output".into()],
            ..Default::default()
        };
        writer.graph.node.push(last);
        writer.graph.output.push(batch_of("output", dtype, example)?);
        Ok(())
    }
}
