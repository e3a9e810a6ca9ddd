//! Strided arrays in device memory, read and written as `f64`.

use crate::float::{BF16, F16, Rounding};
use crate::memory::Memory;
use crate::status::Outcome;

#[derive(Clone, Copy, PartialEq, Debug)]
pub(super) enum Element {
    F16,
    BF16,
    F32,
    F64,
}

impl Element {
    pub(super) fn size(self) -> usize {
        match self {
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// The value that `bytes` begins with.
    #[inline(always)]
    pub(super) fn read(self, bytes: &[u8]) -> f64 {
        fn first<const N: usize>(bytes: &[u8]) -> [u8; N] {
            bytes.as_chunks().0[0]
        }
        match self {
            Self::F16 => F16.decode(u16::from_le_bytes(first(bytes)).into()),
            Self::BF16 => BF16.decode(u16::from_le_bytes(first(bytes)).into()),
            Self::F32 => f32::from_le_bytes(first(bytes)).into(),
            Self::F64 => f64::from_le_bytes(first(bytes)),
        }
    }

    #[inline(always)]
    pub(super) fn write(self, bytes: &mut [u8], x: f64) {
        match self {
            Self::F16 => bytes[..2].copy_from_slice(&F16.encode(x, Rounding::NearestEven).to_le_bytes()[..2]),
            Self::BF16 => bytes[..2].copy_from_slice(&BF16.encode(x, Rounding::NearestEven).to_le_bytes()[..2]),
            Self::F32 => bytes[..4].copy_from_slice(&(x as f32).to_le_bytes()),
            Self::F64 => bytes[..8].copy_from_slice(&x.to_le_bytes()),
        }
    }

    /// A scaling factor on the host, if it is not null.
    ///
    /// # Safety
    /// `pointer` is null or points to a value of this type.
    pub(super) unsafe fn scalar(self, pointer: *const u8) -> Option<f64> {
        // SAFETY: as the caller promises.
        (!pointer.is_null()).then(|| self.read(unsafe { std::slice::from_raw_parts(pointer, self.size()) }))
    }
}

/// No dimension is zero. Strides count elements.
#[derive(Clone, PartialEq, Debug)]
pub(super) struct Layout {
    pub(super) element: Element,
    pub(super) dims: Vec<usize>,
    pub(super) strides: Vec<usize>,
}

impl Layout {
    /// The elements from the first to the last.
    pub(super) fn extent(&self) -> usize {
        let reach = self.dims.iter().zip(&self.strides).map(|(dim, &stride)| (dim - 1).saturating_mul(stride));
        reach.fold(1, usize::saturating_add)
    }

    pub(super) fn bytes(&self) -> usize {
        self.extent().saturating_mul(self.element.size())
    }

    /// Whether two elements may share an address.
    pub(super) fn overlaps_itself(&self) -> bool {
        let mut axes: Vec<_> = self.strides.iter().zip(&self.dims).filter(|axis| *axis.1 > 1).collect();
        axes.sort();
        let reach =
            axes.iter().try_fold(0, |reach, &(stride, dim)| (*stride > reach).then(|| reach + stride * (dim - 1)));
        reach.is_none()
    }

    /// Visits the byte offset of each element, in row-major order.
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize)) {
        let (size, last) = (self.element.size(), self.dims.len() - 1);
        let mut starts = vec![0];
        for (&dim, &stride) in self.dims[..last].iter().zip(&self.strides) {
            starts = starts.iter().flat_map(|start| (0..dim).map(move |index| start + index * stride)).collect();
        }
        for start in starts {
            (0..self.dims[last]).for_each(|index| visit((start + index * self.strides[last]) * size));
        }
    }
}

#[derive(Clone)]
pub(super) struct Array {
    pub(super) address: u64,
    pub(super) layout: Layout,
}

impl Array {
    pub(super) fn is_aligned(&self) -> bool {
        self.address != 0 && self.address.is_multiple_of(self.layout.element.size() as u64)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let starts_within = |a: &Self, b: &Self| a.address.wrapping_sub(b.address) < b.layout.bytes() as u64;
        // Arrays with gaps may interleave.
        let dense = |layout: &Layout| layout.extent() == layout.dims.iter().product();
        self.address == other.address
            || dense(&self.layout) && dense(&other.layout) && (starts_within(self, other) || starts_within(other, self))
    }

    pub(super) fn read(&self, memory: &mut Memory, device: usize) -> Outcome<Vec<f64>> {
        let bytes = memory.bytes(device, self.address, self.layout.bytes())?;
        let mut values = Vec::with_capacity(self.layout.dims.iter().product());
        self.layout.for_each(|offset| values.push(self.layout.element.read(&bytes[offset..])));
        Ok(values)
    }

    pub(super) fn write(&self, memory: &mut Memory, device: usize, values: &[f64]) -> Outcome {
        let bytes = memory.bytes(device, self.address, self.layout.bytes())?;
        let mut index = 0;
        self.layout.for_each(|offset| {
            self.layout.element.write(&mut bytes[offset..], values[index]);
            index += 1;
        });
        Ok(())
    }
}
