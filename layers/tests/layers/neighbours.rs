//! A sequence's result depends neither on the others in its batch nor on padding.

use sinew_layers::*;
use sinew_ops_core::sequence;
use sinew_testkit::{Check, assert_error, tensor};

use crate::{assert_close, floats, noise, ragged, randomized};

#[test]
fn a_window_stops_at_the_end_of_its_sequence() {
    for pad in 0..3 {
        let model = with_array_padded(expand_window(1), pad);
        let sequences = [tensor([[1.0f32], [2.0]]), tensor([[9.0f32]])];
        let expected = [tensor([[0, 1, 2], [1, 2, 0]]), tensor([[0, 9, 0]])];
        Check::new("list", sequences.clone(), |list| model.predict::<Vec<Tensor>>(list)).gives(&expected);
        Check::new("ragged", sequences.clone(), |list| model.predict::<Ragged>(Ragged::from_list(&list)?)?.to_list())
            .gives(&expected);
        Check::new("padded", sequences, |list| model.predict::<Padded>(Padded::from_list(&list)?)?.to_list())
            .gives(&expected);
    }
}

/// Layers for arrays, whose windows reach 3 rows in all.
fn stacked_windows() -> [(&'static str, Model); 3] {
    let block = residual(chain((expand_window(1), maxout(3, 2).normalize(true))));
    let sides = concatenate((chain((gelu(2), expand_window(1))), with_array(expand_window(1))));
    [
        ("fused", clone(block, 3)),
        ("apart", chain((linear(2), expand_window(2), swish(2), expand_window(1)))),
        ("side by side", chain((with_cpu(expand_window(1)), sides))),
    ]
}

/// The output, and the gradients of half its square by the input and by the parameters.
fn both_passes(model: &Model, x: Value) -> (Vec<Tensor>, Vec<Tensor>, Vec<Tensor>) {
    let mut model = model.clone();
    let (y, backprop) = model.begin_update::<Value>(x).unwrap();
    let dx = backprop.call::<Value>(&y).unwrap();
    let list = |value: Value| value.to_ragged().unwrap().to_list().unwrap();
    (list(y), list(dx), model.parameters_mut().map(|(.., gradient)| gradient.take().unwrap()).collect())
}

fn assert_as_alone(name: &str, model: &Model, batch: &Ragged, contain: impl Fn(&Ragged) -> Value) {
    let (y, dx, gradients) = both_passes(model, contain(batch));
    let mut sums: Vec<_> = gradients.iter().map(|gradient| gradient.zeros_like().unwrap()).collect();
    for (index, x) in batch.to_list().unwrap().iter().enumerate().filter(|(_, x)| !x.is_empty()) {
        let alone = both_passes(model, contain(&Ragged::from_list(&[x]).unwrap()));
        assert_close(name, (&y[index], &dx[index]), (&alone.0[0], &alone.1[0]));
        sums.iter_mut().zip(alone.2).for_each(|(sum, gradient)| sum.add_in_place(&gradient).unwrap());
    }
    assert_close(name, gradients, sums);
}

fn as_list(batch: &Ragged) -> Value {
    batch.to_list().unwrap().into()
}

#[test]
fn stacked_windows_give_each_sequence_its_own_values_and_gradients() {
    let batch = ragged(&[2, 0, 5, 1, 2], 3);
    for (name, layer) in stacked_windows() {
        for (pad, wrap) in (0..5).zip([with_array_padded, with_array2d_padded].into_iter().cycle()) {
            let (name, model) = (format!("{name}, pad {pad}"), randomized(wrap(layer.clone(), pad), &batch));
            assert_as_alone(&name, &model, &batch, as_list);
            assert_as_alone(&name, &model, &batch, |batch| batch.into());
            assert_as_alone(&name, &model, &batch, |batch| batch.to_padded().unwrap().into());
        }
    }
}

/// Trained weights rely on what the rows of `pad` become between two windows.
#[test]
fn a_sequence_of_a_list_is_run_between_its_rows_of_pad() {
    let list = ragged(&[2, 4, 1], 3).to_list().unwrap();
    for (name, layer) in stacked_windows() {
        for pad in 0..5 {
            let model = randomized(with_array_padded(layer.clone(), pad), &list);
            let alone = |x: &Tensor| {
                let y: Tensor = model.child(0)?.predict(sequence::flatten(&[x], pad)?)?;
                y.narrow(0, pad, x.size(0)?)
            };
            let expected = list.iter().map(alone).collect::<Result<Vec<_>>>().unwrap();
            assert_close(name, model.predict::<Value>(&list).unwrap(), expected);
        }
    }
}

#[test]
fn windows_stay_apart_wherever_sequences_are_joined() {
    let batch = ragged(&[2, 3, 1], 3);
    let mix = || chain((expand_window(1), linear(3)));
    let after_fusing = chain((expand_window(1), with_array(chain((maxout(3, 2), mix())))));
    for (name, layer) in [("fused", after_fusing), ("attention", parametric_attention_with(None, mix()))] {
        assert_as_alone(name, &randomized(layer, &batch), &batch, |batch| batch.into());
    }

    let windows = batch.seq2col(1).unwrap();
    let joined = chain((chain((list2array(), noop())), with_array(expand_window(1))));
    assert_close("list2array", joined.predict::<Tensor>(as_list(&batch)).unwrap(), windows.data());

    let rows_of = |x: &Tensor| x.split_evenly(x.shape()[0], 0).unwrap();
    let nested: Vec<_> = batch.to_list().unwrap().iter().map(rows_of).collect();
    let pooled = with_flatten_v1(chain((list2ragged(), reduce_sum(), expand_window(1))));
    assert_close("with_flatten", pooled.predict::<Value>(&nested).unwrap(), as_list(&windows));
    let each = with_flatten(map_list(expand_window(0)));
    assert_close("map_list", each.predict::<Value>(&nested).unwrap(), nested);

    let examples = ragged(&[3, 3], 2);
    let y: Tensor = with_reshape(expand_window(1)).predict(examples.data().reshape([2, 3, 2]).unwrap()).unwrap();
    assert_eq!(floats(&y), floats(examples.seq2col(1).unwrap().data()));
}

#[test]
fn padding_reaches_neither_statistics_nor_columns() {
    let batch = Ragged::new(tensor([[99.0f32], [101.0], [100.0]]), [2, 1]).unwrap();
    let padded = batch.to_padded().unwrap();
    for wrap in [with_array, with_array2d] {
        let mut model = randomized(wrap(batch_norm_with(None, 1e-5, 1.0)), &padded);
        drop(model.begin_update::<Padded>(&padded).unwrap());
        assert_close("statistics", model.state(), [tensor([100.0f32]), tensor([1.0f32])]);
    }

    let mut model = randomized(with_array_padded(batch_norm_with(None, 1e-5, 1.0), 2), &padded);
    drop(model.begin_update::<Value>(as_list(&batch)).unwrap());
    assert_close("statistics of a list", model.state(), [tensor([100.0f32]), tensor([1.0f32])]);

    // As many columns as slots, so that a mix-up of the axes would go unnoticed.
    let ids = Ragged::new(tensor([[1i64, 2], [3, 4], [5, 6]]), [2, 1]).unwrap();
    let model = randomized(with_array(embed(2, 7).column(1)), &ids);
    let got = model.predict::<Padded>(ids.to_padded().unwrap()).unwrap().to_ragged().unwrap();
    assert_close("column", got, model.predict::<Ragged>(&ids).unwrap());
}

#[test]
fn a_batch_norm_beside_a_window_never_measures_the_pad() {
    let list = as_list(&Ragged::new(tensor([[99.0f32], [101.0], [100.0]]), [2, 1]).unwrap());
    let norm = || batch_norm_with(None, 1e-5, 1.0);
    let statistics = |layer: Model, pad| {
        let mut model = randomized(with_array_padded(layer, pad), &list);
        model.begin_update::<Value>(list.clone()).map(drop).map(|()| model.state())
    };
    let window_first = chain((expand_window(1), norm()));
    let padded = statistics(window_first.clone(), 2).unwrap();
    assert_close("means", padded[0].clone(), tensor([33.0f32, 100.0, 101.0 / 3.0]));
    assert_close("statistics", padded, statistics(window_first, 0).unwrap());

    for mut layer in [chain((norm(), expand_window(1))), chain((expand_window(1), expand_window(1), norm()))] {
        let error = statistics(layer.clone(), 2).unwrap_err().to_string();
        assert!(error.contains("the rows of `pad` would count in a batch norm's statistics"), "{error}");
        layer.freeze();
        statistics(layer, 2).unwrap();
    }
}

#[test]
fn uniqued_tells_apart_rows_that_share_an_id() {
    let ids = tensor([[7i64, 1], [7, 2], [3, 1], [7, 1]]);
    let model = randomized(uniqued(embed(2, 3).column(1), 0), &ids);
    assert_close(
        "rows",
        model.predict::<Tensor>(&ids).unwrap(),
        model.child(0).unwrap().predict::<Tensor>(&ids).unwrap(),
    );
}

#[test]
fn what_cannot_be_kept_apart_is_an_error() {
    let doubled = Model::from_fn("doubled", |x, _| x.map_array(|x| Tensor::concat(&[x, x], 0)));
    let batch = ragged(&[2, 1], 3);
    assert_error(with_array(chain((doubled, expand_window(1)))).predict::<Value>(&batch), "no longer those");
    assert_error(with_array(softmax_activation()).predict::<Value>([noise(&[2]), noise(&[3])]), "several sequences");
    assert_error(uniqued(chain((embed(2, 3), expand_window(1))), 0).check(), "a window inside `uniqued`");
    let mut backwards = with_array(with_padded(lstm(2).bidirectional(true)));
    assert_error(backwards.initialize(Init::new().input(batch.to_padded().unwrap())), "expected sequences");
}
