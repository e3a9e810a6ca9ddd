//! Exporting to ONNX, and running and inspecting the file.

use std::collections::BTreeMap;

use sinew_registry::files::{load_safetensors, save_safetensors};
use sinew_registry::prelude::*;

use crate::pets;

#[test]
fn an_exported_model_takes_raw_rows_and_gives_the_same_answers() -> Result<()> {
    let desk = pets();
    desk.run("train pets.cfg --output pets");
    desk.run("export pets --format onnx --output pets.onnx");
    assert!(desk.error("export pets --format onnx --output pets.onnx").contains("exists already"));
    assert!(desk.run("inspect pets.onnx").contains("input: f32 [batch, 2]"));

    let rows = Tensor::new([[3000f32, 0.0], [12_010.0, 1.0]], cpu())?;
    save_safetensors(desk.path("x.safetensors"), &BTreeMap::from([("input".into(), rows)]))?;
    desk.run("predict pets.onnx x.safetensors --output y.safetensors");
    let got = load_safetensors(desk.path("y.safetensors"), cpu())?["output"].max(1)?.to_vec::<f32>()?;
    for (got, answer) in got.into_iter().zip(desk.json("predict pets pets.csv")) {
        assert!((f64::from(got) - answer["probability"].as_f64().unwrap()).abs() < 1e-5);
    }

    assert!(desk.run("predict pets.onnx x.safetensors").starts_with("output:\n[["));
    assert!(desk.error("predict pets.onnx y.safetensors").contains("expected the inputs [\"input\"]"));
    assert!(desk.error("predict pets.onnx x.safetensors --output x.safetensors").contains("would replace"));
    assert!(desk.error("eval pets.onnx pets.csv").contains("takes tensors"));
    Ok(())
}
