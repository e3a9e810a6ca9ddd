//! One case, and the ways in which it can fail.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use sinew_ops_core::{Device, Element, Error, Tensor};

pub(super) type Outcome<T = ()> = Result<T, Failure>;

pub(super) enum Failure {
    /// The library returned an error, or its types cannot express the call. Only this passes an error case.
    Refused(Error),
    /// The library or this runner lacks something, or a result is wrong.
    Wrong(String),
}

impl Failure {
    pub(super) fn lacking(what: impl Display) -> Self {
        Self::Wrong(format!("lacking {what}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// For failures inside a transform, which passes only the library's errors on.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) => error,
            Failure::Wrong(why) => Self::invalid(why),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => error.fmt(f),
            Self::Wrong(why) => why.fmt(f),
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(json: &Json, name: &str) -> Outcome<T> {
    T::deserialize(json).map_err(|error| Failure::Wrong(format!("cannot read `{name}`: {error}")))
}

pub(super) struct Case<'a> {
    pub(super) json: &'a Json,
    pub(super) arrays: &'a BTreeMap<String, Tensor>,
    pub(super) device: Device,
}

impl Case<'_> {
    /// A field of the case. One that is absent reads as `null`.
    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Outcome<T> {
        parse(&self.json[name], name)
    }

    pub(super) fn expects_error(&self) -> bool {
        self.json.get("error").is_some()
    }

    /// The array of `{"tensor": KEY}`, or of a bare `KEY`.
    pub(super) fn tensor(&self, json: &Json) -> Outcome<Tensor> {
        let found = json.get("tensor").unwrap_or(json).as_str().and_then(|key| self.arrays.get(key));
        found.cloned().ok_or_else(|| Failure::lacking(format_args!("the array {json}")))
    }

    pub(super) fn tensors(&self, json: &Json) -> Outcome<Vec<Tensor>> {
        parse::<Vec<Json>>(json, "a list of arrays")?.iter().map(|item| self.tensor(item)).collect()
    }

    /// Compares within the case's tolerances. Integers match by value; floats must have the same dtype too.
    pub(super) fn compare(&self, what: &str, got: &Tensor, want: &Tensor) -> Outcome {
        let tolerance = |name| self.json[name].as_f64().unwrap_or(0.0);
        let same_kind = got.dtype() == want.dtype() || got.dtype().is_integer() && want.dtype().is_integer();
        if !same_kind || got.shape() != want.shape() {
            return Err(Failure::Wrong(format!("{what} is {}, not {}", got.meta(), want.meta())));
        }
        let (atol, rtol) = (tolerance("atol"), tolerance("rtol"));
        // `f64` cannot tell large integers apart.
        let difference = if want.dtype().is_integer() && atol < 1.0 {
            first_unlike(got, want, |got: i64, want| got == want)
        } else {
            first_unlike(got, want, |got: f64, want| {
                let near = want.is_finite() && (got - want).abs() <= atol + rtol * want.abs();
                near || got == want || got.is_nan() && want.is_nan()
            })
        };
        let difference = difference.unwrap_or_else(|error| Some(format!("no elements: {error}")));
        difference.map_or(Ok(()), |difference| Err(Failure::Wrong(format!("{what} has {difference}"))))
    }
}

fn first_unlike<T: Element + Display>(
    got: &Tensor,
    want: &Tensor,
    alike: impl Fn(T, T) -> bool,
) -> Result<Option<String>, Error> {
    let elements = |x: &Tensor| x.to_device(sinew_ops_cpu::cpu())?.cast(T::DTYPE)?.to_vec::<T>();
    let mut pairs = elements(got)?.into_iter().zip(elements(want)?).enumerate();
    Ok(pairs.find(|&(_, (got, want))| !alike(got, want)).map(|(at, (got, want))| format!("{got}, not {want}, at {at}")))
}
