//! The tensor type.

mod bytes;
mod create;
mod read;

use std::sync::Arc;

pub(crate) use bytes::room_for;
pub use create::Literal;

use crate::extend::Meta;
use crate::internal::{Layout, Memory, Storage, Stored, Tracer};
use crate::{DType, Device, Error, Index, Result};

/// An immutable array of any rank, dtype and device. Cloning one copies no elements.
///
/// Ops check their arguments and return an [`Error`] instead of panicking, so operators give a `Result` too:
///
/// ```
/// # use sinew_ops_core::Tensor;
/// let x = Tensor::new([1.0f32, 2.0, 3.0], sinew_ops_cpu::cpu())?;
/// let y = ((&x * &x)? + 1.0)?;
/// assert_eq!(y.to_vec::<f32>()?, [2.0, 5.0, 10.0]);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
///
/// Element-wise ops broadcast as NumPy's do. Slices, transposes and broadcasts are views that share memory. The few
/// methods that take `&mut self` copy first if the memory is shared, so no other tensor ever changes.
#[derive(Clone)]
pub struct Tensor(Arc<Inner>);

struct Inner {
    meta: Meta,
    body: Body,
}

enum Body {
    Stored(Stored),
    Traced(Tracer),
}

/// # Shape, dtype and device
impl Tensor {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.0.meta.shape
    }

    /// The size of one axis.
    pub fn size(&self, axis: impl Index) -> Result<usize> {
        Ok(self.shape()[crate::axis::resolve_axis("size", axis, self.rank())?])
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.0.meta.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.meta.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.meta.is_empty()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.meta.dtype
    }

    /// Where the elements are.
    #[inline]
    pub fn device(&self) -> Device {
        self.0.meta.device
    }

    /// Shape, dtype and device together.
    #[inline]
    pub fn meta(&self) -> &Meta {
        &self.0.meta
    }

    /// The step in memory along each axis, in elements. It is 0 for a broadcast axis. An op's result may come in any
    /// layout, and a traced tensor has none.
    pub fn strides(&self) -> Result<&[usize]> {
        Ok(&self.stored()?.layout.strides)
    }
}

// For the devices and transforms, as `crate::internal` is.
#[doc(hidden)]
impl Tensor {
    /// A view of `storage`, which must be memory of the device in `meta`.
    #[inline]
    pub fn from_storage(meta: Meta, storage: Storage, layout: Layout) -> Result<Self> {
        meta.check_size("from_storage")?;
        let (dtype, count) = (storage.memory().dtype(), storage.memory().count());
        if dtype != meta.dtype || layout.strides.len() != meta.rank() || layout.end(&meta.shape) > count {
            let expected = format_args!("room for {meta} with {layout:?}");
            return Err(Error::argument("from_storage", "storage", expected, format_args!("{count} of {dtype}")));
        }
        Ok(Self(Arc::new(Inner { meta, body: Body::Stored(Stored { storage, layout }) })))
    }

    /// The first elements of `storage`, which must be memory of `device`, in row-major order.
    // Inlined, it sees the type of new memory, and needs no dynamic calls.
    #[inline(always)]
    pub fn from_row_major(shape: &[usize], device: Device, storage: Storage) -> Result<Self> {
        let (dtype, count) = (storage.memory().dtype(), storage.memory().count());
        let len = shape.iter().fold(1usize, |len, &size| len.saturating_mul(size));
        // Nearly every op ends here, so the usual case is checked by its length alone, and built in place.
        if shape.len() > 4 || len == 0 || len > count || len > u32::MAX as usize / 2 {
            return Self::from_any_row_major(shape, dtype, device, storage);
        }
        let body = Body::Stored(Stored { storage, layout: Layout::row_major(shape) });
        Ok(Self(Arc::new(Inner { meta: Meta::new(shape, dtype, device), body })))
    }

    #[cold]
    fn from_any_row_major(shape: &[usize], dtype: DType, device: Device, storage: Storage) -> Result<Self> {
        Self::from_storage(Meta::new(shape, dtype, device), storage, Layout::row_major(shape))
    }

    /// A tensor that a transform traces.
    pub fn traced(meta: Meta, tracer: Tracer) -> Self {
        Self(Arc::new(Inner { meta, body: Body::Traced(tracer) }))
    }

    /// The tracer, if a transform traces this tensor.
    #[inline]
    pub fn tracer(&self) -> Option<&Tracer> {
        if let Body::Traced(tracer) = &self.0.body { Some(tracer) } else { None }
    }

    /// The storage and layout. A traced tensor has none, since no transform could follow what is done with them.
    #[inline]
    pub fn stored(&self) -> Result<&Stored> {
        match &self.0.body {
            Body::Stored(stored) => Ok(stored),
            Body::Traced(tracer) => Err(unreadable(tracer)),
        }
    }

    /// The whole storage for writing, unless it is shared, read-only or traced.
    pub fn memory_mut(&mut self) -> Option<&mut dyn Memory> {
        match &mut Arc::get_mut(&mut self.0)?.body {
            Body::Stored(stored) => stored.storage.memory_mut(),
            Body::Traced(_) => None,
        }
    }

    /// A number that only clones of this tensor share, for as long as one of them lives.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn view_as(&self, meta: &Meta, layout: Layout) -> Result<Self> {
        Self::from_storage(meta.clone(), self.stored()?.storage.clone(), layout)
    }
}

#[cold]
fn unreadable(tracer: &Tracer) -> Error {
    let scope = tracer.trace.scope();
    scope.expect_active("read").err().unwrap_or_else(|| {
        scope.error(
            "the elements of a traced value cannot be read; return it from the function, or choose with `select` \
             instead of `if`. Under `grad` or `jvp` alone, `stop_gradient` gives a value that can be read"
                .into(),
        )
    })
}
