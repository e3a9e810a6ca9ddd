//! The inputs and outputs of models in cases.

use serde_json::Value as Json;
use sinew_layers::Value;
use sinew_ops_core::{DType, Lengths, Padded, Ragged, Tensor};

use super::case::{Case, Failure, Outcome, parse};

impl Case<'_> {
    pub(super) fn value(&self, json: &Json) -> Outcome<Value> {
        let each = |items: &[Json]| items.iter().map(|item| self.value(item)).collect::<Outcome<Vec<_>>>();
        Ok(match variant(json) {
            Some(("list", Json::Array(items))) => Value::List(each(items)?),
            Some(("tuple", Json::Array(items))) => Value::Tuple(each(items)?),
            Some(("tensor", _)) => self.tensor(json)?.into(),
            Some(("ragged", x)) => Ragged::from_parts(self.tensor(&x["data"])?, self.counts(&x["lengths"])?)?.into(),
            Some(("padded", x)) => {
                Padded::new(self.tensor(&x["data"])?, self.counts(&x["lengths"])?, self.counts(&x["indices"])?)?.into()
            }
            Some(("sparse", x)) => {
                let zeros = Tensor::zeros([parse(&x["size"], "size")?], DType::F32, self.device)?;
                zeros.index_add(&self.tensor(&x["indices"])?, &self.tensor(&x["values"])?, 0)?.into()
            }
            Some(("literal", literal)) => self.literal(literal)?,
            _ => return Err(Failure::lacking(format_args!("values like {json}"))),
        })
    }

    fn counts(&self, json: &Json) -> Outcome<Lengths> {
        Ok(Lengths::from_tensor(&self.tensor(json)?)?)
    }

    fn literal(&self, json: &Json) -> Outcome<Value> {
        Ok(match (json, json.as_i64(), json.as_f64()) {
            (Json::String(text), ..) => text.into(),
            (Json::Array(items), ..) => Value::List(items.iter().map(|x| self.literal(x)).collect::<Outcome<_>>()?),
            (_, Some(number), _) => Tensor::full([], number, DType::I64, self.device)?.into(),
            (_, _, Some(number)) => Tensor::full([], number, DType::F64, self.device)?.into(),
            _ => return Err(Failure::lacking(format_args!("literals like {json}"))),
        })
    }

    /// Nulls in `want` are not compared.
    pub(super) fn compare_value(&self, what: &str, got: &Value, want: &Json) -> Outcome {
        match (got, variant(want)) {
            _ if want.is_null() => return Ok(()),
            (Value::List(got), Some(("list", Json::Array(want))))
            | (Value::Tuple(got), Some(("tuple", Json::Array(want))))
                if got.len() == want.len() =>
            {
                let mut pairs = got.iter().zip(want).enumerate();
                return pairs.try_for_each(|(at, (got, want))| self.compare_value(&format!("{what}[{at}]"), got, want));
            }
            (Value::Padded(got), Some(("padded", want)))
                if Vec::from_iter(got.size_at_t()) != *self.counts(&want["size_at_t"])? =>
            {
                return Err(Failure::Wrong(format!("{what} has size_at_t {:?}", Vec::from_iter(got.size_at_t()))));
            }
            _ => {}
        }
        let want = self.value(want)?;
        got.zip_with(&want, |got, want| Ok(self.compare(what, got, want).map(|()| got.clone())?))
            .map(drop)
            .map_err(|error| Failure::Wrong(format!("{what}: {error}")))
    }
}

/// The kind of a value, and what it holds.
fn variant(json: &Json) -> Option<(&str, &Json)> {
    match json {
        Json::Array(_) => Some(("list", json)),
        _ => json.as_object()?.iter().next().map(|(kind, content)| (kind.as_str(), content)),
    }
}
