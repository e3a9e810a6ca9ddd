//! The family `sequence_ops`.

use sinew_ops_core::{Lengths, Padded, Ragged, Tensor, sequence};

use super::Found;
use crate::conformance::case::{Failure, Outcome};
use crate::conformance::data::Data;
use crate::conformance::op::Call;

pub(super) fn call(name: &str, call: &Call<'_>) -> Found {
    let Some(name) = name.strip_prefix("thinc.") else { return Ok(None) };
    match call.inputs.first() {
        Some(Data::Tensor(x)) => of_array(name, x, call),
        Some(Data::Ragged(x)) => of_ragged(name, x, call),
        Some(Data::List(items)) => of_list(name, items, call),
        Some(Data::Padded(x)) if name == "padded2list" => Ok(Some(vec![list(x.to_list()?)])),
        None if name == "position_encode" => {
            let (length, width, period) = (call.arg("length")?, call.arg("width")?, call.arg("period")?);
            Ok(Some(vec![Tensor::position_encode(length, width, period, call.case.device)?.into()]))
        }
        _ => Ok(None),
    }
}

fn of_array(name: &str, x: &Tensor, call: &Call<'_>) -> Found {
    let (y, axis) = (|| call.tensor(1), || call.arg::<isize>("axis"));
    let lengths = || Outcome::Ok(Lengths::from_tensor(y()?)?);
    let output = match name {
        "maxout" => return Ok(Some(pair(x.maxout()?))),
        "unflatten" => return Ok(Some(vec![list(sequence::unflatten(x, lengths()?, call.arg("pad")?)?)])),
        "unpad" => return Ok(Some(vec![list(sequence::unpad(x, lengths()?)?)])),
        "hash" => x.hash(call.arg("seed")?),
        "ngrams" => x.ngrams(call.arg("n")?),
        "seq2col" => x.seq2col(call.arg("window")?),
        "softmax" => x.div(call.arg::<f64>("temperature")?)?.softmax(axis()?),
        "take_which" => x.take_which(y()?),
        "argmax" => x.argmax(axis()?),
        "norm" => x.norm(),
        "clip_low" => x.clip_low(call.arg::<f64>("value")?),
        "gemm" => x.gemm(y()?, call.arg("trans1")?, call.arg("trans2")?),
        "gather_add" => x.gather_add(y()?),
        "scatter_add" => x.index_add(y()?, call.tensor(2)?, 0),
        "relu" => x.relu(),
        "relu_k" => x.relu_k(call.arg_or("n", 6.0)?),
        "clipped_linear" => {
            let (slope, offset) = (call.arg_or("slope", 1.0)?, call.arg_or("offset", 0.0)?);
            x.clipped_linear(slope, offset, call.arg_or("min_val", 0.0)?, call.arg_or("max_val", 1.0)?)
        }
        "hard_sigmoid" => x.hard_sigmoid(),
        "hard_tanh" => x.hard_tanh(),
        "hard_swish" => x.hard_swish(),
        "hard_swish_mobilenet" => x.hard_swish_mobilenet(),
        "sigmoid" => x.sigmoid(),
        "swish" => x.swish(),
        "mish" => x.mish(),
        "gelu" => x.gelu(),
        "gelu_approx" => x.gelu_approx(),
        "dish" => x.dish(),
        _ => return Ok(None),
    };
    Ok(Some(vec![output?.into()]))
}

fn of_ragged(name: &str, x: &Ragged, call: &Call<'_>) -> Found {
    Ok(Some(vec![match name {
        "reduce_max" => return Ok(Some(pair(x.reduce_max()?))),
        "reduce_sum" => x.reduce_sum()?.into(),
        "reduce_mean" => x.reduce_mean()?.into(),
        "reduce_first" => x.reduce_first()?.into(),
        "reduce_last" => x.reduce_last()?.into(),
        "seq2col" => Data::Ragged(x.seq2col(call.arg("window")?)?),
        "softmax_sequences" => Data::Ragged(x.softmax_sequences()?),
        _ => return Ok(None),
    }]))
}

fn of_list(name: &str, items: &[Data], call: &Call<'_>) -> Found {
    let array = |item: &Data| match item {
        Data::Tensor(x) => Ok(x.clone()),
        _ => Err(Failure::lacking("a list of arrays")),
    };
    let sequences = items.iter().map(array).collect::<Outcome<Vec<_>>>()?;
    Ok(Some(vec![match name {
        "flatten" => sequence::flatten(&sequences, call.arg("pad")?)?.into(),
        "pad" => sequence::pad(&sequences, call.arg("round_to")?)?.into(),
        "list2padded" => Data::Padded(Padded::from_list(&sequences)?),
        _ => return Ok(None),
    }]))
}

fn pair((values, positions): (Tensor, Tensor)) -> Vec<Data> {
    vec![values.into(), positions.into()]
}

fn list(sequences: Vec<Tensor>) -> Data {
    Data::List(sequences.into_iter().map(Data::from).collect())
}
