//! What layers pass to each other.

mod convert;
mod quantized;
mod sequences;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use sinew_ops_core::{DType, Device, Padded, Ragged, Tensor};

pub use self::convert::FromValue;
pub use self::quantized::Quantized;
pub(crate) use self::sequences::{lengths_of, list_of, tensors_of};
use crate::{Error, Result};

/// The input or output of a layer. Configs build models at run time, so this is checked then too.
///
/// Callers rarely name it: tensors, batches, strings, and vectors and tuples of those all convert into it and
/// [out of it](FromValue).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Value {
    /// One tensor, usually `[rows, width]`.
    Array(Tensor),
    /// Sequences stored end to end.
    Ragged(Ragged),
    /// Sequences side by side, step by step.
    Padded(Padded),
    /// A batch of values of one kind, such as an array for each sentence.
    List(Vec<Value>),
    /// A fixed number of values.
    Tuple(Vec<Value>),
    /// Values by name. Their order is that of the names.
    Record(BTreeMap<String, Value>),
    /// A string.
    Text(Arc<str>),
    /// An array of integers with their scale. Only a layer that [takes them](crate::Layer::takes_quantized) sees one.
    Quantized(Quantized),
}

impl Value {
    /// The tensor, or an error if this is not an array.
    pub fn array(&self) -> Result<&Tensor> {
        if let Self::Array(x) = self { Ok(x) } else { Err(self.mismatch("an array")) }
    }

    /// The batch, or an error if this is not ragged.
    pub fn ragged(&self) -> Result<&Ragged> {
        if let Self::Ragged(x) = self { Ok(x) } else { Err(self.mismatch("a ragged batch")) }
    }

    /// The batch, or an error if this is not padded.
    pub fn padded(&self) -> Result<&Padded> {
        if let Self::Padded(x) = self { Ok(x) } else { Err(self.mismatch("a padded batch")) }
    }

    /// The items, or an error if this is not a list.
    pub fn list(&self) -> Result<&[Value]> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.mismatch("a list")) }
    }

    /// The items, or an error if this is not a tuple of `N`.
    pub fn tuple<const N: usize>(&self) -> Result<&[Value; N]> {
        let items = if let Self::Tuple(items) = self { items[..].try_into().ok() } else { None };
        items.ok_or_else(|| self.mismatch(format_args!("a tuple of {N}")))
    }

    /// A record of these fields.
    pub fn record<'n>(fields: impl IntoIterator<Item = (&'n str, impl Into<Value>)>) -> Self {
        Self::Record(fields.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect())
    }

    /// One field, or an error if this is not a record that has it.
    pub fn field(&self, name: &str) -> Result<&Value> {
        let field = if let Self::Record(fields) = self { fields.get(name) } else { None };
        field.ok_or_else(|| self.mismatch(format_args!("a record with `{name}`")))
    }

    /// The string, or an error if this is not one.
    pub fn text(&self) -> Result<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(self.mismatch("a string")) }
    }

    /// The error for a value that had to be something else.
    #[cold]
    pub fn mismatch(&self, expected: impl fmt::Display) -> Error {
        Error::invalid(format!("expected {expected}, got {self}"))
    }

    /// The size of the last axis, in the first item of a list or tuple. Vectors, scalars, records and strings
    /// have none.
    pub fn width(&self) -> Option<usize> {
        let last = |x: &Tensor, leading: usize| x.shape().get(leading..)?.last().copied();
        match self {
            Self::Array(x) | Self::Quantized(Quantized { values: x, .. }) => last(x, 1),
            Self::Ragged(x) => last(x.data(), 1),
            Self::Padded(x) => last(x.data(), 2),
            Self::List(items) | Self::Tuple(items) => items.first()?.width(),
            Self::Record(_) | Self::Text(_) => None,
        }
    }

    /// The width that a combinator may report as its own. The last axis of an image is not one.
    pub(crate) fn row_width(&self) -> Option<usize> {
        self.width().filter(|_| !matches!(self, Self::Array(x) if x.rank() > 2))
    }

    /// Every tensor inside, in order.
    pub fn tensors(&self) -> Vec<&Tensor> {
        let mut tensors = Vec::new();
        self.list_tensors(&mut tensors);
        tensors
    }

    fn list_tensors<'a>(&'a self, tensors: &mut Vec<&'a Tensor>) {
        match self {
            Self::Array(x) | Self::Quantized(Quantized { values: x, .. }) => tensors.push(x),
            Self::Ragged(x) => tensors.push(x.data()),
            Self::Padded(x) => tensors.push(x.data()),
            Self::List(items) | Self::Tuple(items) => items.iter().for_each(|item| item.list_tensors(tensors)),
            Self::Record(fields) => fields.values().for_each(|field| field.list_tensors(tensors)),
            Self::Text(_) => {}
        }
    }

    /// The same containers, with `change` applied to every tensor inside, in order.
    pub fn map(&self, mut change: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        self.map_dyn(&mut change)
    }

    fn map_dyn(&self, change: &mut dyn FnMut(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(match self {
            Self::Array(x) => Self::Array(change(x)?),
            Self::Ragged(x) => Self::Ragged(x.with_data(change(x.data())?)?),
            Self::Padded(x) => Self::Padded(x.with_data(change(x.data())?)?),
            Self::List(items) => Self::List(items.iter().map(|item| item.map_dyn(change)).collect::<Result<_>>()?),
            Self::Tuple(items) => Self::Tuple(items.iter().map(|item| item.map_dyn(change)).collect::<Result<_>>()?),
            Self::Record(fields) => {
                let changed = fields.iter().map(|(name, field)| Ok((name.clone(), field.map_dyn(change)?)));
                Self::Record(changed.collect::<Result<_>>()?)
            }
            Self::Text(_) => self.clone(),
            Self::Quantized(x) => Self::Quantized(x.with_values(change(&x.values)?)),
        })
    }

    /// The result of `change` on an array. Any other value is an error.
    pub fn map_array(&self, change: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Self> {
        change(self.array()?).map(Self::Array)
    }

    /// Combines the tensors of two values that have the same containers, lengths and shapes.
    pub fn zip_with(&self, other: &Self, combine: impl Fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Self> {
        self.expect_form(other)?;
        let mut others = other.tensors().into_iter();
        self.map(|x| combine(x, others.next().expect("the forms are equal")))
    }

    /// The sum of two values that have the same containers, lengths and shapes.
    pub fn add(&self, other: &Self) -> Result<Self> {
        self.zip_with(other, |a, b| a.add(b))
    }

    /// The same value on `device`.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        let tensors = self.tensors();
        let kind = |x: &Tensor| x.meta().with_shape(x.shape().get(1..).unwrap_or_default());
        let joins = |x: &&Tensor| x.rank() > 0 && kind(x) == kind(tensors[0]);
        if tensors.len() < 2 || tensors[0].device() == device || !tensors.iter().all(joins) {
            return self.map(|x| x.to_device(device));
        }
        // A batch of sequences travels as one copy.
        let rows: Vec<usize> = tensors.iter().map(|x| x.shape()[0]).collect();
        let mut parts = Tensor::concat(&tensors, 0)?.to_device(device)?.split(rows, 0)?.into_iter();
        self.map(|_| Ok(parts.next().expect("there is a part for each tensor")))
    }

    /// The same value with its floats in `dtype`. Integers and masks stay as they are.
    pub fn cast_floats(&self, dtype: DType) -> Result<Self> {
        self.map(|x| if x.dtype().is_float() { x.cast(dtype) } else { Ok(x.clone()) })
    }

    /// An error unless `other` has these containers, lengths and shapes.
    pub(crate) fn expect_form(&self, other: &Self) -> Result<()> {
        self.expect_containers(other)?;
        match self.tensors().into_iter().zip(other.tensors()).find(|(a, b)| a.shape() != b.shape()) {
            Some((a, b)) => Err(Error::invalid(format!("expected shape {:?}, got {:?}", a.shape(), b.shape()))),
            None => Ok(()),
        }
    }

    pub(crate) fn expect_containers(&self, other: &Self) -> Result<()> {
        let differ = |what: &str, a: &[usize], b: &[usize]| match a == b {
            true => Ok(()),
            false => Err(Error::invalid(format!("expected {what} {a:?}, got {b:?}"))),
        };
        match (self, other) {
            (Self::Array(_), Self::Array(_)) | (Self::Text(_), Self::Text(_)) => Ok(()),
            (Self::Ragged(a), Self::Ragged(b)) => differ("lengths", a.lengths(), b.lengths()),
            (Self::Padded(a), Self::Padded(b)) => {
                differ("lengths", a.lengths(), b.lengths()).and_then(|()| differ("indices", a.indices(), b.indices()))
            }
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) if a.len() == b.len() => {
                a.iter().zip(b).try_for_each(|(a, b)| a.expect_containers(b))
            }
            (Self::Record(a), Self::Record(b)) if a.keys().eq(b.keys()) => {
                a.values().zip(b.values()).try_for_each(|(a, b)| a.expect_containers(b))
            }
            _ => Err(other.mismatch(self)),
        }
    }
}

/// What kind of value this is, for messages.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(x) => write!(f, "an array of shape {:?}", x.shape()),
            Self::Ragged(x) => write!(f, "a ragged batch of shape {:?}", x.data().shape()),
            Self::Padded(x) => write!(f, "a padded batch of shape {:?}", x.data().shape()),
            Self::List(items) => write!(f, "a list of {}", items.len()),
            Self::Tuple(items) => write!(f, "a tuple of {}", items.len()),
            Self::Record(fields) => write!(f, "a record of {:?}", fields.keys()),
            Self::Text(_) => f.write_str("a string"),
            Self::Quantized(x) => write!(f, "a quantized array of shape {:?}", x.values.shape()),
        }
    }
}
