//! What a graph can do beyond single ops.

use std::collections::BTreeMap;

use sinew_onnx::{Graph, Result, Tensor};
use sinew_testkit::{assert_close, assert_error, noise, tensor};

use crate::build::{graph, node};
use crate::proto;

#[test]
fn one_plan_serves_every_shape() -> Result<()> {
    let nodes = ["s = Shape x", "n = Gather s -1", "v = Unsqueeze n 0,", "t = Concat -1, v axis=0", "y = Reshape x t"];
    let model = graph("x", &nodes, "y").load()?;
    for shape in [&[2, 3, 4][..], &[5], &[0, 2, 7]] {
        let x = noise(shape);
        assert_close(&model.predict(&x)?, &x.reshape([-1, shape[shape.len() - 1] as isize])?, 0.0);
    }
    Ok(())
}

#[test]
fn values_go_by_name_or_by_the_graphs_order() -> Result<()> {
    let model = graph("b a", &["z = Sub b a", "y = Identity a"], "z y").load()?;
    let (a, b) = (tensor([1f32]), tensor([5f32]));
    let (z, y): (Tensor, Tensor) = model.predict((&b, &a))?;
    assert_eq!([z.item::<f32>()?, y.item()?], [4.0, 1.0]);
    let named = |names: &[&str]| BTreeMap::from_iter(names.iter().map(|name| name.to_string()).zip([&a, &b, &b]));
    assert_eq!(model.predict::<BTreeMap<String, Tensor>>(named(&["a", "b"]))?["z"].item::<f32>()?, 4.0);
    assert_error(model.predict::<Tensor>(named(&["a"])), "none named \"b\"");
    assert_error(model.predict::<Tensor>(named(&["a", "b", "c"])), "one named \"c\"");
    assert_eq!(model.downcast::<Graph>().unwrap().outputs()[1].name, "y");
    Ok(())
}

#[test]
fn a_branch_reads_outer_values_and_only_the_taken_one_runs() -> Result<()> {
    let outer = ["h = Neg x", "s = ReduceSum x keepdims=0", "c = Greater s 0.0", "y = If c"];
    let model = graph("x", &outer, "y")
        .subgraph("then_branch", graph("", &["a = Mul h w"], "a"))
        .subgraph("else_branch", graph("", &["a = Reshape w 7,"], "a"))
        .weights(&[("w", &tensor([2f32, 3.0]))])
        .load()?;
    assert_close(&model.predict(tensor([1f32, 2.0]))?, &tensor([-2f32, -6.0]), 0.0);
    assert_error(model.predict::<Tensor>(tensor([-1f32, 0.0])), "If \"y\": Reshape \"a\"");
    Ok(())
}

#[test]
fn a_loop_carries_state_and_sequences_until_its_condition_fails() -> Result<()> {
    let body = ["next = Add sum x", "goes = Less next 5.0", "longer = SequenceInsert list next"];
    let mut looping = graph("x", &["empty = SequenceEmpty", "total all steps = Loop 100 _ 0.0 empty"], "total y steps")
        .subgraph("body", graph("trip going sum list", &body, "goes next longer trip"));
    looping.node.push(node("y = ConcatFromSequence all axis=0 new_axis=1"));
    let (total, sums, steps): (Tensor, Tensor, Tensor) = looping.load()?.predict(tensor(2f32))?;
    assert_eq!((total.item::<f32>()?, sums.to_vec::<f32>()?), (6.0, vec![2.0, 4.0, 6.0]));
    assert_eq!(steps.to_vec::<i64>()?, [0, 1, 2]);
    Ok(())
}

#[test]
fn functions_take_attributes_and_have_defaults() -> Result<()> {
    let mut file = graph("x", &["a = my.Leak x slope=0.5", "y = my.Leak a"], "y").file(17);
    file.functions.push(proto::Function {
        domain: "my".into(),
        name: "Leak".into(),
        input: vec!["a".into()],
        output: vec!["x".into()],
        node: vec![node("x = LeakyRelu a alpha=@slope")],
        attribute_proto: node("_ = Defaults slope=0.25").attribute,
        ..Default::default()
    });
    assert_close(&file.load()?.predict(tensor([-8f32, 3.0]))?, &tensor([-1f32, 3.0]), 0.0);
    Ok(())
}

#[test]
fn an_op_means_what_it_did_in_the_files_opset() -> Result<()> {
    let x = noise(&[2, 3, 4]);
    let softmax = |opset| graph("x", &["y = Softmax x axis=1"], "y").file(opset).load()?.predict::<Tensor>(&x);
    assert_close(&softmax(13)?, &x.softmax(1)?, 1e-6);
    assert_close(&softmax(11)?, &x.flatten(1, 2)?.softmax(1)?.reshape(x.shape())?, 1e-6);
    Ok(())
}

#[test]
fn a_reversed_lstm_starts_at_the_end_of_each_sequence() -> Result<()> {
    let weights = [("w", &noise(&[1, 12, 2])), ("r", &noise(&[1, 12, 3])), ("b", &noise(&[1, 24]))];
    let model = graph("x n", &["y h = LSTM x w r b n direction=reverse"], "y h").weights(&weights).load()?;
    let x = noise(&[4, 2, 2]);
    let (y, h): (Tensor, Tensor) = model.predict((&x, tensor([4, 2])))?;
    let (alone, last): (Tensor, Tensor) = model.predict((x.narrow(0, 0, 2)?.narrow(1, 1, 1)?, tensor([2])))?;
    assert_close(&y.narrow(2, 1, 1)?, &alone.pad([(0, 2), (0, 0), (0, 0), (0, 0)], 0)?, 1e-6);
    assert_close(&h.narrow(1, 1, 1)?, &last, 1e-6);
    Ok(())
}
