use crate::{Desk, pets};

#[test]
fn a_quantized_model_works_with_every_command() {
    let desk = Desk::new();
    let (digits, accuracy) =
        ("examples/data/digits.csv.gz", |score: &serde_json::Value| score["accuracy"].as_f64().unwrap());
    for aware in [false, true] {
        desk.run(&format!(
            "train examples/digits.cfg -o f32 --overwrite --set training.epochs=4 --set training.quantization_aware={aware}"
        ));
        assert_eq!(desk.run("inspect f32").contains("fake_quant"), aware);

        let report =
            &desk.json(&format!("quantize f32 --calibrate {digits} --output int8 --samples 300 --overwrite"))[0];
        assert!(
            report["held_out"] == true && report["count"] == 300 && report["float_layers"] == serde_json::json!([])
        );
        assert!(report["same_top_class"].as_u64() > Some(290) && report["mean_centred_cosine"].as_f64() > Some(0.999));
        assert_eq!(report["int8"]["bytes"], desk.read("int8/model.safetensors").len());
        assert!(2 * desk.read("int8/model.safetensors").len() < desk.read("f32/model.safetensors").len());

        let [before, after] = ["f32", "int8"].map(|model| accuracy(&desk.json(&format!("eval {model} {digits}"))[0]));
        assert!(before > 0.7 && before - after < 0.005, "{before} to {after}");
        assert!(desk.run("inspect int8").contains("int8_softmax nO=10 nI=64"));
        assert_eq!(desk.json(&format!("predict int8 {digits}")).len(), 1797);
    }
}

#[test]
fn the_report_lists_what_stays_in_floats() {
    let desk = Desk::new();
    desk.run("train examples/digits.cfg -o f32 --set training.epochs=1");
    let options = "--samples 5000 --percentile 99.9 --per-tensor --keep 0";
    let report = desk.run(&format!("quantize f32 --calibrate examples/data/digits.csv.gz -o int8 {options}"));
    for words in
        ["% of the size", "times the speed", "1797 examples that it was calibrated on", "f32:\n  relu at 0.0\n"]
    {
        assert!(report.contains(words), "{report}");
    }
    assert!(desk.run("inspect int8").contains(" relu nO=64 nI=64"));
}

#[test]
fn mistakes_get_a_message_and_change_nothing() {
    let desk = pets();
    desk.run("train pets.cfg -o f32");
    desk.run("quantize f32 --calibrate pets.csv -o int8");
    desk.write("header.csv", "grams,age\n");
    let cases = [
        ("quantize f32 --calibrate header.csv -o out", "header.csv: there are no examples"),
        ("quantize f32 --calibrate absent.csv -o out", "absent.csv"),
        ("quantize f32 --calibrate pets.csv -o ./f32/", "this would replace the f32 model"),
        ("quantize f32 --calibrate pets.csv -o out --percentile 0.999", "above 50 and at most 100"),
        ("quantize f32 --calibrate pets.csv -o out --keep 3", "keeping `3`"),
        ("quantize f32 --calibrate pets.csv -o out --samples 0", "--samples"),
        ("quantize int8 --calibrate pets.csv -o out", "no dense, maxout or convolution layer in floats"),
        (
            "train int8/config.cfg -o out --set data.train=pets.csv --set data.label=kind",
            "gets its weights by quantizing a trained model",
        ),
    ];
    for (line, words) in cases {
        let message = desk.error(line);
        assert!(message.contains(words) && !desk.path("out").exists(), "{line}: {message}");
    }
}

#[test]
fn a_half_precision_model_is_evaluated_and_quantized() -> sinew_registry::Result<()> {
    use sinew_registry::prelude::*;

    let (desk, digits) = (Desk::new(), "examples/data/digits.csv.gz");
    desk.run("train examples/digits.cfg -o f32 --set training.epochs=2");
    let mut saved = SavedModel::load(desk.path("f32"), &Registry::new(), cpu())?;
    saved.model.cast(DType::BF16)?;
    saved.save(desk.path("bf16"), &Registry::new())?;
    assert!(3 * desk.read("bf16/model.safetensors").len() < 2 * desk.read("f32/model.safetensors").len());
    desk.run(&format!("quantize bf16 --calibrate {digits} --output int8 --samples 300"));
    let accuracy = |model| desk.json(&format!("eval {model} {digits}"))[0]["accuracy"].as_f64().unwrap();
    let [wide, half, int8] = ["f32", "bf16", "int8"].map(accuracy);
    assert!(wide > 0.5 && wide - half < 0.01 && wide - int8 < 0.01, "{wide}, {half}, {int8}");
    Ok(())
}
