//! ONNX files as they are, in rten and in tract.

use std::collections::HashMap;
use std::thread::available_parallelism;

use anyhow::{Context, Result};
use candle_core::{DType, Device};
use tract_linalg::multithread::{Executor, set_default_executor};
use tract_onnx::prelude::*;

use super::{cached, checked_step};
use crate::Step;

fn inputs(name: &str) -> Result<HashMap<String, candle_core::Tensor>> {
    Ok(candle_core::safetensors::load(cached(&format!("{name}.safetensors")), &Device::Cpu)?)
}

pub(super) fn with_rten(name: &str) -> Result<Step> {
    let model = rten::Model::load_file(cached(&format!("{name}.onnx")))?;
    let mut feed = Vec::new();
    for (name, input) in inputs(name)? {
        let flat = input.flatten_all()?;
        // Its integers have 32 bits.
        let value = match input.dtype() {
            DType::F32 => rten::Value::from_shape(input.dims(), flat.to_vec1::<f32>()?)?,
            _ => rten::Value::from_shape(input.dims(), flat.to_dtype(DType::I32)?.to_vec1::<i32>()?)?,
        };
        feed.push((model.node_id(&name)?, value));
    }
    checked_step(move || {
        let views = feed.iter().map(|(id, value)| (*id, value.into())).collect();
        Ok(model.run(views, model.output_ids(), None)?)
    })
}

/// tract is told the inputs' shapes, and optimizes for them.
pub(super) fn with_tract(name: &str) -> Result<Step> {
    set_default_executor(Executor::multithread(available_parallelism()?.get()));
    let loader = tract_onnx::onnx().with_ignore_output_shapes(true).with_ignore_value_info(true);
    let mut model = loader.model_for_path(cached(&format!("{name}.onnx")))?;
    let inputs = inputs(name)?;
    let mut feed = TVec::new();
    for (position, outlet) in model.input_outlets()?.to_vec().into_iter().enumerate() {
        let input = inputs.get(&model.node(outlet.node).name).context("an input is missing")?;
        let value = match input.dtype() {
            DType::F32 => Tensor::from_shape(input.dims(), &input.flatten_all()?.to_vec1::<f32>()?)?,
            _ => Tensor::from_shape(input.dims(), &input.flatten_all()?.to_vec1::<i64>()?)?,
        };
        model.set_input_fact(position, InferenceFact::dt_shape(value.datum_type(), value.shape()))?;
        feed.push(value.into_arc_tensor());
    }
    let mut state = model.into_optimized()?.into_runnable()?.spawn()?;
    checked_step(move || state.run(feed.iter().map(|value| value.clone().into_tvalue()).collect()))
}
