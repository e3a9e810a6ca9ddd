//! All about a tree but its tensors: lengths, keys and fixed values.

use std::any::Any;
use std::fmt::Debug;

#[derive(Default)]
pub(crate) struct Structure(Vec<Box<dyn Part>>);

impl Structure {
    pub(crate) fn push(&mut self, part: impl Part) {
        self.0.push(Box::new(part));
    }

    /// Whether the tensors of two trees correspond.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a.equals(&**b))
    }

    /// Whether no function can tell two trees apart by their structure, so that one graph serves both.
    pub(crate) fn is_identical(&self, other: &Self) -> bool {
        self.matches(other) && self.0.iter().zip(&other.0).all(|(a, b)| a.text() == b.text())
    }
}

pub(crate) trait Part: Any + Send + Sync {
    fn equals(&self, other: &dyn Part) -> bool;

    /// What tells equal values apart, if anything does.
    fn text(&self) -> Option<String> {
        None
    }
}

/// A value without floats.
pub(crate) struct Exact<T>(pub(crate) T);

impl<T: Any + Eq + Send + Sync> Part for Exact<T> {
    fn equals(&self, other: &dyn Part) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| self.0 == other.0)
    }
}

/// A value that may hold floats, for which `==` joins the two zeros and parts NaN from itself.
pub(crate) struct Printed<T>(pub(crate) T);

impl<T: PartialEq> Printed<T> {
    fn holds_nan(&self) -> bool {
        self.0.ne(&self.0)
    }
}

impl<T: Any + Debug + PartialEq + Send + Sync> Part for Printed<T> {
    fn equals(&self, other: &dyn Part) -> bool {
        let Some(other) = (other as &dyn Any).downcast_ref::<Self>() else { return false };
        self.0 == other.0 || (self.holds_nan() && other.holds_nan() && self.text() == other.text())
    }

    fn text(&self) -> Option<String> {
        Some(format!("{:?}", self.0))
    }
}
