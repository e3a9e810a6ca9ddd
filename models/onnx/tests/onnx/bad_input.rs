//! Files that are damaged, hostile or not supported.

use std::fs;

use prost::Message;
use sinew_onnx::{Result, Tensor, cpu};
use sinew_testkit::{Dice, assert_error, noise, tensor};

use crate::build::{graph, node};
use crate::proto;

fn small_file() -> Vec<u8> {
    let nodes = [
        "a = Conv x w pads=1,0,0,1",
        "b = MaxPool a kernel_shape=2,2",
        "c = Slice b 0, 2, 1,",
        "y = Pad c 0,0,1,1,0,0,1,1",
    ];
    graph("x", &nodes, "y").weights(&[("w", &noise(&[2, 1, 2, 2]))]).file(17).encode_to_vec()
}

#[test]
fn every_cut_is_refused_and_no_changed_byte_panics() {
    let bytes = small_file();
    assert!((0..bytes.len()).all(|len| sinew_onnx::from_bytes(&bytes[..len], cpu()).is_err()));
    let (x, mut dice) = (noise(&[1, 1, 4, 4]).to_device(cpu()).unwrap(), Dice(1));
    let survivors = (0..1000).filter(|_| {
        let mut changed = bytes.clone();
        changed[dice.below(bytes.len())] = dice.pick(&[0, 1, 2, 3, 7, 64, 127]);
        sinew_onnx::from_bytes(changed, cpu()).and_then(|model| model.predict::<Tensor>(&x)).is_ok()
    });
    assert!((1..500).contains(&survivors.count()));
}

#[test]
fn a_cycle_and_a_repeated_name_are_refused() {
    assert_error(graph("x", &["a = Add x b", "b = Neg a"], "b").load(), "\"b\" is used before anything defines it");
    assert_error(graph("x", &["a = Neg x", "a = Neg x"], "a").load(), "\"a\" is defined twice");
}

#[test]
fn deep_nesting_is_refused() {
    let leaf = || graph("", &[], "x");
    let nest = |inner, _| graph("", &["y = If x"], "y").subgraph("then_branch", inner).subgraph("else_branch", leaf());
    assert_error((0..40).fold(leaf(), nest).load(), "nested too deeply");
}

/// A file whose function `Fn` calls each of `callees(n)`.
fn calling(count: usize, callees: impl Fn(usize) -> Vec<usize>) -> proto::Model {
    let function = |n: usize| proto::Function {
        name: format!("F{n}"),
        input: vec!["x".into(); 1],
        node: callees(n).iter().map(|callee| node(&format!(" = F{callee} x"))).collect(),
        attribute_proto: vec![Default::default(); 200],
        ..Default::default()
    };
    proto::Model { functions: (0..count).map(function).collect(), ..graph("x", &[" = F0 x"], "x").file(17) }
}

#[test]
fn functions_that_recurse_or_multiply_are_refused() {
    assert_error(calling(1, |_| vec![0]).load(), "recursive");
    assert_error(calling(30, |n| if n < 29 { vec![n + 1; 4] } else { vec![] }).load(), "expand to too many nodes");
}

#[test]
fn sizes_that_a_file_only_claims_take_no_memory() -> Result<()> {
    let mut claiming = graph("", &[], "w").weights(&[("w", &noise(&[2]))]);
    claiming.initializer[0].dims = vec![1 << 20, 1 << 10];
    assert_error(claiming.load(), "but there are 8");
    graph("", &["a = ConstantOfShape 100000,100000", "b = Exp a", "y = Concat b b axis=0"], "y").load().map(drop)
}

#[test]
fn all_that_is_not_supported_is_named_at_once() -> Result<()> {
    let nodes =
        ["a = Det x", "b = com.example.Twist a", "c = Relu b slope=2", "d = Cast c to=17", "y = Pad d mode=mirror"];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.onnx");
    fs::write(&path, graph("x", &nodes, "y").file(99).encode_to_vec()).unwrap();
    let summary = sinew_onnx::inspect(&path)?;
    for name in
        ["op Det", "com.example.Twist", "Relu: attribute `slope`", "float8e4m3fn", "`mode` = mirror", "opset 99"]
    {
        assert!(summary.unsupported.iter().any(|problem| problem.contains(name)), "{summary}");
        assert_error(sinew_onnx::load(&path, cpu()), name);
    }
    Ok(())
}

#[test]
fn external_weights_must_lie_in_the_models_folder() -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("other.bin"));
    fs::create_dir(&folder).unwrap();
    let weights = tensor([9f32, 1.0, 2.0]).to_le_bytes()?;
    fs::write(folder.join("w.bin"), &weights).unwrap();
    fs::write(&outside, &weights).unwrap();
    let load = |location: &str, offset: &str| {
        let entry = |(key, value): (&str, &str)| proto::Entry { key: key.into(), value: value.into() };
        let external_data = [("location", location), ("offset", offset)].map(entry).into();
        let mut graph = graph("x", &["y = Add x w"], "y").weights(&[("w", &noise(&[2]))]);
        graph.initializer[0] =
            proto::Tensor { external_data, is_external: true, raw_data: None, ..graph.initializer[0].clone() };
        fs::write(folder.join("m.onnx"), graph.file(17).encode_to_vec()).unwrap();
        sinew_onnx::load(folder.join("m.onnx"), cpu())
    };
    assert_eq!(load("w.bin", "4")?.param("w")?.to_vec::<f32>()?, [1.0, 2.0]);
    assert_error(load("w.bin", "8"), "cut short");
    assert_error(load("../other.bin", "0"), "outside the model's folder");
    assert_error(load(outside.to_str().unwrap(), "0"), "outside the model's folder");
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link.bin")).unwrap();
        assert_error(load("link.bin", "0"), "outside the model's folder");
    }
    Ok(())
}
