//! Layers over sequences, in every container.

use sinew_layers::*;
use sinew_ops_core::{DType, Padded, Ragged, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::device;

use crate::{assert_close, floats, ids, key, noise, ragged, randomized};

fn sequence_layers() -> Vec<(&'static str, Model)> {
    vec![
        ("with_array2d", with_array2d(gelu(4))),
        ("with_ragged", with_ragged(chain((expand_window(1), with_array(maxout(4, 2).normalize(true)))))),
        ("with_list", with_list(map_list(linear(4)))),
        ("with_padded", with_padded(with_array(maxout(4, 2)))),
        ("lstm", with_padded(lstm(4).bidirectional(true).depth(2))),
        ("torch_lstm", torch_lstm(4).bidirectional(true).depth(2).into()),
        ("bidirectional", bidirectional(lstm(2))),
        ("residual", residual(lstm(None))),
        ("attention", with_ragged(parametric_attention_with(None, gelu(None)))),
    ]
}

#[test]
fn a_sequence_gets_one_result_in_any_container_and_company() {
    let batch = ragged(&[2, 0, 5, 2], 3);
    for (name, layer) in sequence_layers() {
        let model = randomized(layer, &batch);
        let alone = |x: &Tensor| model.predict::<Vec<Tensor>>([x]).unwrap().remove(0);
        let expected: Vec<_> = batch.to_list().unwrap().iter().map(alone).collect();
        assert_close(name, model.predict::<Vec<Tensor>>(batch.to_list().unwrap()).unwrap(), &expected);
        assert_close(name, model.predict::<Ragged>(&batch).unwrap().to_list().unwrap(), &expected);
        assert_close(name, model.predict::<Padded>(batch.to_padded().unwrap()).unwrap().to_list().unwrap(), &expected);
    }
}

#[test]
fn outside_training_dropout_passes_any_container_through_both_ways() {
    let batch = ragged(&[2, 3], 4);
    let containers: [Value; 4] =
        [batch.data().into(), (&batch).into(), batch.to_padded().unwrap().into(), batch.to_list().unwrap().into()];
    for x in containers {
        let mut model = randomized(dropout(0.2), &x);
        let (y, backprop) = model.begin_update_with::<Value>(&x, &Mode::predict()).unwrap();
        assert_close("output", &y, &x);
        assert_close("gradient", backprop.call::<Value>(y).unwrap(), x);
    }
}

#[test]
fn empty_batches_pass_forwards_and_backwards() {
    for (name, layer) in sequence_layers() {
        let mut model = randomized(layer, ragged(&[2], 3));
        let batches: [Value; 4] =
            [Vec::<Tensor>::new().into(), [noise(&[0, 3])].into(), ragged(&[], 3).into(), ragged(&[0, 0], 3).into()];
        for x in batches {
            let (y, backprop) =
                model.begin_update::<Value>(&x).unwrap_or_else(|error| panic!("{name} on {x}: {error}"));
            assert!(y.tensors().iter().all(|y| y.is_empty()));
            assert_close(name, backprop.call::<Value>(y).unwrap_or_else(|error| panic!("{name} on {x}: {error}")), x);
        }
    }
    let embedded = randomized(
        chain((hash_embed(3, 9, 1).column(0), maxout(2, 2).normalize(true), softmax(4))),
        ids(&[1]).unsqueeze(0).unwrap(),
    );
    assert_eq!(embedded.predict::<Tensor>(ids(&[]).reshape([0, 1]).unwrap()).unwrap().shape(), [0, 4]);
}

#[test]
fn a_padded_batch_keeps_its_own_slots_and_spare_steps() {
    let x = Padded::new(noise(&[4, 3, 3]), [2, 2, 1], [0, 2, 1]).unwrap();
    let model = randomized(residual(lstm(None)), &x);
    let y = model.predict::<Padded>(&x).unwrap();
    assert_eq!((y.indices(), y.data().shape()), (x.indices(), x.data().shape()));
    assert_close("values", y.to_list().unwrap(), model.predict::<Value>(x.to_list().unwrap()).unwrap());
}

#[test]
fn tuples_and_plain_arrays_stand_for_batches() {
    let (batch, lengths) = (ragged(&[2, 2], 3), ids(&[2, 2]));
    let windows = with_ragged(expand_window(1)).predict::<(Tensor, Tensor)>((batch.data(), &lengths)).unwrap();
    assert_close("ragged", windows.0, batch.seq2col(1).unwrap().data());

    let (model, padded) = (randomized(with_padded(lstm(2)), &batch), batch.to_padded().unwrap());
    let expected = model.predict::<Padded>(&padded).unwrap();
    assert_close("array", model.predict::<Tensor>(padded.data()).unwrap(), expected.data());
    let (data, ..): (Tensor, Tensor, Tensor, Tensor) =
        model.predict((padded.data(), &lengths, &lengths, ids(&[1, 0]))).unwrap();
    assert_close("padded", data, expected.data());
}

#[test]
fn a_window_fused_with_a_maxout_gives_the_same_values_and_gradients() {
    let mix = || maxout(4, 3).normalize(true).build();
    let cases =
        [("array", mix(), Value::from(noise(&[7, 3]))), ("ragged", with_array(mix()), ragged(&[3, 0, 4], 3).into())];
    for (name, next, x) in cases {
        let [fused, apart] =
            [chain((expand_window(2), next.clone())), chain((expand_window(2), noop(), next))].map(|model| {
                let mut model = randomized(model, &x);
                let (y, backprop) = model.begin_update::<Value>(&x).unwrap();
                let dx = backprop.call::<Value>(&y).unwrap();
                (y, dx, model.parameters_mut().map(|(.., gradient)| gradient.take().unwrap()).collect::<Vec<_>>())
            });
        assert_close(name, fused, apart);
    }
}

#[test]
fn dropout_acts_only_in_training() {
    let batch = ragged(&[9, 7], 8);
    let cases: [(_, Model, Value); 6] = [
        ("ragged", dropout(0.5), (&batch).into()),
        ("list", dropout(0.5), batch.to_list().unwrap().into()),
        ("with_cpu", with_cpu(dropout(0.5)), batch.data().into()),
        ("embed", embed(32, 3).dropout(0.5).into(), ids(&[0, 2]).into()),
        ("lstm", lstm(4).dropout(0.5).into(), (&batch).into()),
        ("torch_lstm", torch_lstm(4).depth(2).dropout(0.5).into(), (&batch).into()),
    ];
    for (name, layer, x) in cases {
        let mut model = randomized(layer, &x);
        let run = |model: &Model, mode| floats(model.predict_with::<Value>(&x, &mode).unwrap().tensors()[0]);
        let (predicted, trained) = (run(&model, Mode::predict()), run(&model, Mode::train(key(0))));
        assert_ne!(predicted, trained, "{name}");
        model.set_dropout_rate(0.0);
        assert_eq!(predicted, run(&model, Mode::train(key(0))), "{name}");
    }
}

#[test]
fn tables_map_strings_and_numbers() {
    let table = [(AttrKey::from("a"), 1), (AttrKey::from(5), 2), (AttrKey::from(u64::MAX), 3)];
    let scalar = |value: f64| Value::from(Tensor::full([], value, DType::F64, device()).unwrap());
    let cases: [(Value, &[i32]); 3] = [
        (vec!["a".into(), "5".into(), scalar(5.0), scalar(5.5)].into(), &[1, -1, 2, -1]),
        (Tensor::new([u64::MAX, 5], device()).unwrap().into(), &[3, 2]),
        (ids(&[-1]).into(), &[-1]),
    ];
    for (x, expected) in cases {
        assert_eq!(remap_ids(table.clone(), -1, None).predict::<Tensor>(x).unwrap().to_vec::<i32>().unwrap(), expected);
    }
}

#[test]
fn any_list_moves_to_another_device_and_back() {
    let (rows, wider) = (noise(&[2, 3]), noise(&[1, 4]));
    for list in [vec![rows.clone(), rows.narrow(0, 0, 0).unwrap(), rows.neg().unwrap()], vec![rows, wider]] {
        let away = Value::from(list.clone()).to_device(cpu()).unwrap();
        assert!(away.tensors().iter().all(|x| x.device() == cpu()));
        let back = away.to_device(list[0].device()).unwrap();
        assert_eq!(back.list().unwrap().len(), list.len());
        back.tensors().into_iter().zip(&list).for_each(|(got, want)| assert_close("moved", got, want));
    }
}
