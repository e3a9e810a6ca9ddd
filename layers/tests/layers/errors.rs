//! The wording of errors.

use sinew_layers::*;
use sinew_ops_core::Tensor;
use sinew_testkit::{device, settled};

use crate::{ids, noise, ragged, randomized};

fn report<const N: usize>(cases: [(&str, Result<()>); N]) -> String {
    cases.map(|(name, result)| format!("{name}\n    {}\n", result.expect_err(name))).concat()
}

fn initialize(model: impl Into<Model>, x: impl Into<Value>) -> Result<()> {
    model.into().initialize(Init::new().input(x))
}

fn predict(model: impl Into<Model>, sample: impl Into<Value>, x: impl Into<Value>) -> Result<()> {
    randomized(model, sample).predict::<Value>(x).map(drop)
}

#[test]
fn building() {
    let x = noise(&[2, 3]);
    insta::assert_snapshot!(report([
        ("no output width", initialize(chain((relu(2), with_array(linear(None)))), &x)),
        ("no input width", linear(2).build().initialize(Init::new())),
        ("chained widths disagree", initialize(chain((linear(2), chain((noop(), linear(2).inputs(3))))), &x)),
        ("sample output disagrees", linear(2).build().initialize(Init::new().input(&x).output(&x))),
        ("residual changes the width", initialize(chain((noop(), residual(linear(1)))), &x)),
        ("added widths disagree", initialize(add((linear(2), linear(3))), &x)),
        ("wrong container", initialize(chain((relu(2), chain((reduce_sum(), linear(1))))), &x)),
        ("dropout above 1", initialize(relu(2).dropout(1.5), &x)),
        ("zero temperature", initialize(softmax(2).temperature(0.0), &x)),
        ("no pieces", initialize(maxout(2, 0), &x)),
        ("no levels", initialize(lstm(2).depth(0), [&x])),
        ("endless levels", initialize(torch_lstm(2).depth(usize::MAX), [&x])),
        ("absurd width", initialize(lstm(usize::MAX), [&x])),
        ("limits crossed", initialize(relu_k(2, -1.0), &x)),
        ("matrix initializer for a bias", initialize(linear(2).init_bias(Initializer::he_normal()), &x)),
    ]));
}

#[test]
fn running() {
    let (x, words) = (noise(&[2, 3]), ids(&[0, 1]));
    let windowed = || chain((expand_window(1), maxout(2, 2).normalize(true)));
    let backward = |d_output: Value| randomized(linear(2), &x).begin_update::<Tensor>(&x)?.1.accumulate(d_output);
    insta::assert_snapshot!(report([
        ("not initialized", chain((noop(), linear(2))).predict::<Value>(&x).map(drop)),
        ("input too wide", predict(chain((noop(), relu(2).dropout(0.1))), &x, noise(&[2, 4]))),
        ("input too wide for a window", predict(windowed(), &x, noise(&[2, 4]))),
        ("wrong dtype after a window", predict(windowed(), &x, ids(&[1, 2, 3]).unsqueeze(0).unwrap())),
        ("ragged into a dense layer", predict(linear(2), &x, ragged(&[2], 3))),
        ("id past the table", predict(with_array(embed(2, 3)), &words, [ids(&[0, 3])])),
        ("negative id", predict(embed(2, 3), &words, ids(&[-1]))),
        ("float ids", predict(embed(2, 3), &words, noise(&[2]))),
        ("float ids to hash", predict(hash_embed(2, 3, 0), &words, noise(&[2]))),
        ("column past the input", initialize(hash_embed(2, 3, 0).column(2), words.unsqueeze(0).unwrap())),
        ("lengths don't add up", initialize(with_ragged(noop()), (&x, ids(&[2, 2])))),
        ("lengths exceed the keys", initialize(sparse_linear(2, 8), (&words, noise(&[2]), ids(&[2, 1])))),
        ("maximum of nothing", initialize(concatenate((reduce_mean(), reduce_max())), ragged(&[2, 0], 3))),
        ("list of mixed widths", predict(with_array(linear(2)), &x, [&x, &noise(&[2, 4])])),
        ("words not in lists", initialize(strings2arrays(), ["a", "b"])),
        ("output read as another type", noop().predict::<Vec<Tensor>>(&x).map(drop)),
        ("no logits", relu(2).build().predict_with::<Value>(&x, &Mode::predict().logits()).map(drop)),
        ("gradient of another shape", backward((&x).into())),
        ("gradient in another container", backward([&x].into())),
        ("too few parameters", randomized(linear(2), &x).apply::<Value>(&[], &x, &Mode::predict()).map(drop)),
    ]));
}

#[test]
fn looking_up() {
    let mut model = randomized(chain((linear(2), resizable(linear(3)))), noise(&[2, 3]));
    insta::assert_snapshot!(report([
        ("path", model.at("1.1").map(drop)),
        ("reference", model.at("head").map(drop)),
        ("parameter", model.at("0").unwrap().param("w").map(drop)),
        ("dimension", model.dim("nP").map(drop)),
        ("attribute", dropout(0.1).attr::<bool>("dropout_rate").map(drop)),
        ("changed dimension", model.at_mut("0").unwrap().set_dim("nO", 5)),
        ("misshapen parameter", model.at_mut("0").unwrap().set_param("W", noise(&[3, 2]))),
        ("shrinking", resize(&mut model, 1)),
        ("nothing to resize", resize(&mut noop(), 1)),
    ]));
}

#[test]
fn loading() {
    let sized = |outputs, inputs| linear(outputs).inputs(inputs).build();
    let saved = |model: Model| randomized(model, noise(&[1, 3]));
    let pair = saved(chain((sized(2, 3), sized(2, 2))));
    let (own, thinc) = (pair.to_bytes().unwrap(), pair.to_thinc_bytes().unwrap());
    let edited = |bytes: &[u8], old: &[u8], new: &[u8]| {
        let start = bytes.windows(old.len()).position(|window| window == old).unwrap();
        [&bytes[..start], new, &bytes[start + old.len()..]].concat()
    };
    let pickled =
        edited(&with_padded(noop()).to_thinc_bytes().unwrap(), b"shims\x92\x90\x90", b"shims\x92\x90\x91\xc4\x01.");
    insta::assert_snapshot!(report([
        ("longer chain", clone(linear(2), 3).load_bytes(&own)),
        ("other widths", chain((sized(3, 2), linear(2))).load_bytes(&own)),
        ("other layer", chain((linear(2), relu(2))).load_bytes(&own)),
        ("cut short", pair.clone().load_bytes(&own[..own.len() - 1])),
        ("newer format", pair.clone().load_bytes(&edited(&own, b"version\\\":1", b"version\\\":4"))),
        ("someone else's safetensors", pair.clone().load_bytes(&edited(&own, b"sinew", b"other"))),
        ("Thinc: longer chain", clone(linear(2), 3).load_thinc_bytes(&thinc)),
        ("Thinc: other widths", chain((linear(2), linear(5))).load_thinc_bytes(&thinc)),
        ("Thinc: cut short", pair.clone().load_thinc_bytes(&thinc[..thinc.len() - 9])),
        ("Thinc: big-endian", pair.clone().load_thinc_bytes(&edited(&thinc, b"<f4", b">f4"))),
        ("Thinc: nested without end", pair.clone().load_thinc_bytes(&[&[0x91; 100_000][..], &[0]].concat())),
        ("Thinc: a list of four billion", pair.clone().load_thinc_bytes(b"\xdd\xff\xff\xff\xff")),
        ("Thinc: loading a pickle", torch_lstm(2).build().load_thinc_bytes(&pickled)),
        ("Thinc: saving PyTorchLSTM", torch_lstm(2).build().to_thinc_bytes().map(drop)),
    ]));
}

/// Joined ids are computed ones, so a GPU reports them at the next read, when the layer is no longer known.
#[test]
fn a_bad_id_in_a_later_sequence_is_found() {
    let model = randomized(with_array(embed(2, 3)), ids(&[0, 1]));
    let error = settled(model.predict::<Value>([ids(&[0]), ids(&[3])])).unwrap_err().to_string();
    assert!(error.ends_with("expected entries in 0..3, got 3 at position 1"), "{error}");
    assert_eq!(error.contains("with_array > embed"), device() == sinew_ops_cpu::cpu(), "{error}");
}
