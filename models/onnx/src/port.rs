//! What a graph declares about an input or an output.

use std::fmt::{self, Display};

use sinew_ops_core::{DType, Error, Result, Tensor};

use crate::{dtype, proto};

/// An input or an output of a graph. It prints as `x: f32 [batch, 3, 224, 224]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the file.
    pub name: String,
    /// The type of its elements, if the file gives one that sinew has.
    pub dtype: Option<DType>,
    /// Its axes, if the file gives them.
    pub shape: Option<Vec<Dim>>,
}

/// The size of one axis of a [`Port`].
#[derive(Clone, Debug, PartialEq)]
pub enum Dim {
    /// Always this size.
    Fixed(usize),
    /// Any size. The name may be empty.
    Free(String),
}

impl Port {
    pub(crate) fn new(info: &proto::ValueInfo) -> Self {
        let tensor = info.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
        let dim = |dim: &proto::Dimension| match dim.dim_value.map(usize::try_from) {
            Some(Ok(size)) => Dim::Fixed(size),
            _ => Dim::Free(dim.dim_param.clone()),
        };
        Self {
            name: info.name.clone(),
            dtype: tensor.and_then(|tensor| dtype::from_code(tensor.elem_type.into()).ok()),
            shape: tensor.and_then(|tensor| tensor.shape.as_ref()).map(|shape| shape.dim.iter().map(dim).collect()),
        }
    }

    /// An error unless `tensor` is what the graph declares.
    pub(crate) fn check(&self, tensor: &Tensor) -> Result<()> {
        let allows = |(dim, &size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if *fixed != size);
        let fits = |dims: &Vec<Dim>| dims.len() == tensor.rank() && dims.iter().zip(tensor.shape()).all(allows);
        if self.dtype.is_none_or(|dtype| dtype == tensor.dtype()) && self.shape.as_ref().is_none_or(fits) {
            return Ok(());
        }
        Err(Error::invalid(format!("expected the input {self}, got {} {:?}", tensor.dtype(), tensor.shape())))
    }
}

/// An error unless a model can take or give a value of this type.
pub(crate) fn expect_tensor(info: &proto::ValueInfo) -> Result<()> {
    let kind = match &info.kind {
        Some(proto::Type { tensor: Some(tensor), .. }) if tensor.elem_type != 0 => {
            return dtype::from_code(tensor.elem_type.into()).map(drop);
        }
        Some(proto::Type { sequence: Some(_), .. }) => "a sequence",
        Some(proto::Type { map: Some(_), .. }) => "a map",
        Some(proto::Type { sparse_tensor: Some(_), .. }) => "a sparse tensor",
        Some(proto::Type { optional: Some(_), .. }) => "an optional",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{kind} is not supported there")))
}

impl Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name.escape_debug(), self.dtype.map_or("?", DType::name))?;
        let Some(dims) = &self.shape else { return Ok(()) };
        write!(f, " [{}]", dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(f, "{size}"),
            Self::Free(name) if name.is_empty() => f.write_str("?"),
            Self::Free(name) => write!(f, "{}", name.escape_debug()),
        }
    }
}
