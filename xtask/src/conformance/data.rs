//! The values in cases.

use serde_json::Value as Json;
use sinew_autodiff::{Tree, Walker};
use sinew_ops_core::{Lengths, Padded, Ragged, Tensor};

use super::case::{Case, Failure, Outcome};

#[derive(Clone, Debug)]
pub(super) enum Data {
    /// `null`: an absent input, or something that isn't compared.
    Absent,
    Tensor(Tensor),
    Ragged(Ragged),
    Padded(Padded),
    List(Vec<Data>),
    Literal(Json),
}

impl From<Tensor> for Data {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl Tree for Data {
    fn walk(&self, walker: &mut Walker) -> Self {
        match self {
            Self::Absent | Self::Literal(_) => self.clone(),
            Self::Tensor(tensor) => Self::Tensor(walker.leaf(tensor)),
            Self::Ragged(ragged) => Self::Ragged(ragged.walk(walker)),
            Self::Padded(padded) => Self::Padded(padded.walk(walker)),
            Self::List(items) => Self::List(items.walk(walker)),
        }
    }
}

impl Case<'_> {
    pub(super) fn data(&self, json: &Json) -> Outcome<Data> {
        Ok(match json {
            Json::Null => Data::Absent,
            Json::Array(_) => Data::List(self.list(json)?),
            _ if json.get("tensor").is_some() => self.tensor(json)?.into(),
            _ if json.get("literal").is_some() => Data::Literal(json["literal"].clone()),
            _ if json.get("ragged").is_some() => {
                let lengths = Lengths::from_tensor(&self.tensor(&json["ragged"]["lengths"])?)?;
                Data::Ragged(Ragged::from_parts(self.tensor(&json["ragged"]["data"])?, lengths)?)
            }
            _ if json.get("padded").is_some() => Data::Padded(self.padded(&json["padded"])?),
            _ => return Err(Failure::lacking(format_args!("values like {json}"))),
        })
    }

    fn padded(&self, json: &Json) -> Outcome<Padded> {
        let numbers = |name| Outcome::Ok(Lengths::from_tensor(&self.tensor(&json[name])?)?);
        let padded = Padded::new(self.tensor(&json["data"])?, numbers("lengths")?, numbers("indices")?)?;
        if Vec::from_iter(padded.size_at_t()) != *numbers("size_at_t")? {
            return Err(Failure::Wrong(format!("size_at_t is {:?}", Vec::from_iter(padded.size_at_t()))));
        }
        Ok(padded)
    }

    pub(super) fn list(&self, json: &Json) -> Outcome<Vec<Data>> {
        let items = json.as_array().ok_or_else(|| Failure::Wrong(format!("expected a list, got {json}")))?;
        items.iter().map(|item| self.data(item)).collect()
    }

    pub(super) fn compare_data(&self, what: &str, got: &Data, want: &Data) -> Outcome {
        match (got, want) {
            (_, Data::Absent) => Ok(()),
            (Data::Tensor(got), Data::Tensor(want)) => self.compare(what, got, want),
            (Data::Ragged(got), Data::Ragged(want)) if got.lengths() == want.lengths() => {
                self.compare(what, got.data(), want.data())
            }
            (Data::Padded(got), Data::Padded(want))
                if (got.lengths(), got.indices()) == (want.lengths(), want.indices()) =>
            {
                self.compare(what, got.data(), want.data())
            }
            (Data::List(got), Data::List(want)) => self.compare_lists(what, got, want),
            (Data::Literal(got), Data::Literal(want)) if got == want => Ok(()),
            _ => Err(Failure::Wrong(format!("{what} is {got:?}, not {want:?}"))),
        }
    }

    pub(super) fn compare_lists(&self, what: &str, got: &[Data], want: &[Data]) -> Outcome {
        if got.len() != want.len() {
            return Err(Failure::Wrong(format!("{what} has {} entries, not {}", got.len(), want.len())));
        }
        got.iter()
            .zip(want)
            .enumerate()
            .try_for_each(|(at, (got, want))| self.compare_data(&format!("{what}[{at}]"), got, want))
    }
}
