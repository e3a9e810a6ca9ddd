//! The kind `op`: one op's value, vjp and jvp.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use sinew_autodiff::{jvp, vjp};
use sinew_ops_core::Tensor;

use super::case::{Case, Failure, Outcome, parse};
use super::data::Data;
use super::ops;

/// The inputs and arguments of an op. It notes which arguments are read, since one that is ignored is a failure.
pub(super) struct Call<'a> {
    pub(super) case: &'a Case<'a>,
    pub(super) inputs: &'a [Data],
    read: RefCell<BTreeSet<String>>,
}

impl Call<'_> {
    /// An argument. One that is absent reads as `null`, so ask for an `Option` if there is a default.
    pub(super) fn arg<T: DeserializeOwned>(&self, name: &str) -> Outcome<T> {
        self.read.borrow_mut().insert(name.to_owned());
        parse(&self.case.json["args"][name], name)
    }

    pub(super) fn arg_or<T: DeserializeOwned>(&self, name: &str, default: T) -> Outcome<T> {
        Ok(self.arg::<Option<T>>(name)?.unwrap_or(default))
    }

    pub(super) fn optional(&self, position: usize) -> Option<&Tensor> {
        if let Some(Data::Tensor(tensor)) = self.inputs.get(position) { Some(tensor) } else { None }
    }

    pub(super) fn tensor(&self, position: usize) -> Outcome<&Tensor> {
        self.optional(position).ok_or_else(|| Failure::lacking(format_args!("an array as input {position}")))
    }
}

fn evaluate(case: &Case<'_>, inputs: &[Data]) -> Outcome<Vec<Data>> {
    let call = Call { case, inputs, read: RefCell::default() };
    let outputs = ops::call(&case.get::<String>("op")?, &call);
    let given = case.json["args"].as_object().into_iter().flat_map(|args| args.keys());
    match given.into_iter().find(|name| !call.read.borrow().contains(*name)) {
        Some(name) if !matches!(outputs, Err(Failure::Wrong(_))) => {
            Err(Failure::lacking(format_args!("the argument {name:?}")))
        }
        _ => outputs,
    }
}

pub(super) fn check(case: &Case<'_>) -> Outcome {
    let list = |name: &str| case.list(&case.json[name]);
    let inputs = list("inputs")?;
    let outputs = evaluate(case, &inputs)?;
    if case.expects_error() {
        return Ok(());
    }
    case.compare_lists("outputs", &outputs, &list("outputs")?)?;

    // The op as a function of the inputs that are present in `varying`, with the outputs that are present in `like`.
    let partial = |varying: &Vec<Data>, like: &[Data]| Ok(only(&evaluate(case, &overlay(varying, &inputs))?, like));
    if !case.json["grads"].is_null() {
        let (cotangents, want) = (list("cotangents")?, list("grads")?);
        let (_, pullback) = vjp(|varying| partial(varying, &cotangents), &only(&inputs, &want))?;
        case.compare_lists("grads", &pullback.call_once(&cotangents)?, &want)?;
    }
    if !case.json["jvp"].is_null() {
        let (tangents, want) = (list("tangents")?, list("jvp")?);
        let (_, got) = jvp(|varying| partial(varying, &want), &only(&inputs, &tangents), &tangents)?;
        case.compare_lists("jvp", &got, &want)?;
    }
    Ok(())
}

/// `values`, absent wherever `like` is.
fn only(values: &[Data], like: &[Data]) -> Vec<Data> {
    values
        .iter()
        .zip(like)
        .map(|(value, like)| if matches!(like, Data::Absent) { Data::Absent } else { value.clone() })
        .collect()
}

/// `values`, with `others` wherever they are absent.
fn overlay(values: &[Data], others: &[Data]) -> Vec<Data> {
    values
        .iter()
        .zip(others)
        .map(|(value, other)| if matches!(value, Data::Absent) { other } else { value })
        .cloned()
        .collect()
}
