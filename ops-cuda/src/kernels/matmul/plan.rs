//! cuBLASLt's descriptors and choice of kernel for a product, kept for the next one like it.
//!
//! The library's matrices are column-major, so it computes `yᵀ = bᵀ·aᵀ`, and a matrix stored by rows is its transpose.

use std::ffi::c_void;
use std::ptr;

use cudarc::cublaslt::sys::cublasLtMatmulDescAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatmulPreferenceAttributes_t::*;
use cudarc::cublaslt::sys::cublasLtMatrixLayoutAttribute_t::*;
use cudarc::cublaslt::sys::{self, cublasComputeType_t as Compute, cublasStatus_t, cudaDataType_t as Data};
use sinew_ops_core::{DType, Error, Result, Tensor};

use super::api;
use crate::driver::{Handle, Owned, Status, Version, written};
use crate::kernels::Gpu;
use crate::kernels::plans::{Plans, workspace};

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: u64 = 32 << 20;
/// How many of its algorithms are tried in turn.
const ALGORITHMS: usize = 4;

/// How a stack of matrices lies in memory, in elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Matrices {
    pub(super) by_rows: bool,
    /// From one row, or column, to the next.
    pub(super) pitch: usize,
    /// From one matrix to the next.
    pub(super) spacing: usize,
    /// Of the first address, in bytes.
    pub(super) alignment: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Problem {
    pub(super) dtype: DType,
    pub(super) tf32: bool,
    pub(super) batch: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) inner: usize,
    pub(super) a: Matrices,
    pub(super) b: Matrices,
    pub(super) bias: bool,
}

/// One card's use of the library, which is loaded at the first product.
#[derive(Default)]
pub(crate) struct Products(Plans<sys::cublasLtHandle_t, Problem, Plan>);

struct Plan {
    operation: Owned<sys::cublasLtMatmulDescOpaque_t, cublasStatus_t>,
    /// Of `b`, `a` and `y`.
    layouts: [Owned<sys::cublasLtMatrixLayoutOpaque_t, cublasStatus_t>; 3],
    /// The best first.
    choices: Vec<sys::cublasLtMatmulHeuristicResult_t>,
}

impl<T> Owned<T, cublasStatus_t> {
    /// # Safety
    /// `setter` is this descriptor's, and `value` has the type of `attribute`.
    unsafe fn set<A, V>(&self, setter: Setter<T, A>, attribute: A, value: V) -> Result<()> {
        // SAFETY: the library copies the value.
        unsafe { setter(self.get(), attribute, (&raw const value).cast(), size_of::<V>()) }.check(PLANNING)
    }
}

type Setter<T, A> = unsafe fn(*mut T, A, *const c_void, usize) -> cublasStatus_t;
const PLANNING: &str = "planning a product";

impl Status for cublasStatus_t {
    fn check(self, doing: &str) -> Result<()> {
        if self == Self::CUBLAS_STATUS_SUCCESS {
            return Ok(());
        }
        Err(Error::invalid(format_args!("cuBLASLt failed while {doing}: {self:?}")))
    }
}

/// Whether a call succeeded, or else refused work that it cannot do on this GPU.
fn supported(status: cublasStatus_t, doing: &str) -> Result<bool> {
    match status {
        cublasStatus_t::CUBLAS_STATUS_NOT_SUPPORTED | cublasStatus_t::CUBLAS_STATUS_ARCH_MISMATCH => Ok(false),
        status => status.check(doing).map(|()| true),
    }
}

impl Products {
    /// Computes `y = a·b + bias + residual`, or returns `false` if the library has no kernel for that.
    ///
    /// # Safety
    /// `problem` describes the tensors. The last three are contiguous and aligned to 256 bytes, and `y` may be written.
    pub(super) unsafe fn run(
        &self,
        gpu: Gpu,
        problem: &Problem,
        [a, b]: [&Tensor; 2],
        bias: Option<&Tensor>,
        residual: Option<&Tensor>,
        y: &Tensor,
    ) -> Result<bool> {
        let bias = bias.map(|bias| gpu.address(bias)).transpose()?;
        let plan = |handle| Plan::new(handle, problem, bias);
        self.0.with(gpu, problem, open, plan, |handle, Plan { operation, layouts, choices }| {
            let pointer = |x: &Tensor| gpu.address(x).map(|address| address as *mut c_void);
            let beta = f64::from(u8::from(residual.is_some()));
            let (doubles, singles) = ([1.0, beta], [1.0, beta as f32]);
            let [alpha, beta]: [*const c_void; 2] = match problem.dtype {
                DType::F64 => doubles.each_ref().map(|scale| ptr::from_ref(scale).cast()),
                _ => singles.each_ref().map(|scale| ptr::from_ref(scale).cast()),
            };
            let [b_layout, a_layout, y_layout] = layouts.each_ref().map(Owned::get);
            if let Some(bias) = bias {
                // SAFETY: the attribute is an address.
                unsafe { operation.set(api::cublasLtMatmulDescSetAttribute, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)? };
            }
            for choice in choices {
                let Some(workspace) = workspace(gpu, choice.workspaceSize)? else { continue };
                // SAFETY: the plan is for this problem, the scales have its type, and the caller vouches for the tensors.
                let status = unsafe {
                    api::cublasLtMatmul(
                        handle,
                        operation.get(),
                        alpha,
                        pointer(b)?,
                        b_layout,
                        pointer(a)?,
                        a_layout,
                        beta,
                        pointer(residual.unwrap_or(y))?,
                        y_layout,
                        pointer(y)?,
                        y_layout,
                        &choice.algo,
                        pointer(&workspace)?,
                        choice.workspaceSize,
                        gpu.launch_stream()?.cast(),
                    )
                };
                if supported(status, "multiplying")? {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}

pub(crate) fn version() -> Result<Version> {
    api::load()?;
    // SAFETY: the call takes nothing.
    let number = unsafe { api::cublasLtGetVersion() } as u32;
    Version(number / 10_000, number % 10_000 / 100).at_least(Version::OLDEST_CUDA, "cuBLASLt")
}

fn open() -> Result<sys::cublasLtHandle_t> {
    version()?;
    // SAFETY: the call writes the handle.
    unsafe { written("starting", |to| api::cublasLtCreate(to)) }
}

impl Plan {
    fn new(handle: sys::cublasLtHandle_t, problem: &Problem, bias: Option<u64>) -> Result<Option<Self>> {
        let &Problem { dtype, batch, rows, columns, inner, a, b, .. } = problem;
        let (data, compute, scale) = match dtype {
            DType::F64 => (Data::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F, Data::CUDA_R_64F),
            DType::F16 => (Data::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F, Data::CUDA_R_32F),
            DType::BF16 => (Data::CUDA_R_16BF, Compute::CUBLAS_COMPUTE_32F, Data::CUDA_R_32F),
            _ if problem.tf32 => (Data::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F_FAST_TF32, Data::CUDA_R_32F),
            _ => (Data::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F, Data::CUDA_R_32F),
        };
        if [batch, rows, columns, inner].iter().any(|&size| size >= 1 << 31) {
            return Err(Error::argument("matmul", "a", "sizes below 2^31 on a GPU", [batch, rows, inner, columns]));
        }
        let y = Matrices { by_rows: true, pitch: columns, spacing: rows * columns, alignment: 256 };
        let layout = |matrices: Matrices, rows: usize, columns: usize| {
            let (length, lines) = if matrices.by_rows { (columns, rows) } else { (rows, columns) };
            let (length, lines, pitch) = (length as u64, lines as u64, matrices.pitch as i64);
            // SAFETY: the call writes the descriptor, and each attribute has the type that `cublasLt.h` gives it.
            unsafe {
                let made = written(PLANNING, |to| api::cublasLtMatrixLayoutCreate(to, data, length, lines, pitch))?;
                let (layout, set) =
                    (Owned(Handle(made), api::cublasLtMatrixLayoutDestroy), api::cublasLtMatrixLayoutSetAttribute);
                if batch > 1 {
                    layout.set(set, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch as i32)?;
                    layout.set(set, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.spacing as i64)?;
                }
                Ok::<_, Error>(layout)
            }
        };
        let layouts = [layout(b, inner, columns)?, layout(a, rows, inner)?, layout(y, rows, columns)?];
        // SAFETY: as above. The result is plain numbers, for which zeros are valid.
        unsafe {
            let made = written(PLANNING, |to| api::cublasLtMatmulDescCreate(to, compute, scale))?;
            let (operation, set) =
                (Owned(Handle(made), api::cublasLtMatmulDescDestroy), api::cublasLtMatmulDescSetAttribute);
            operation.set(set, CUBLASLT_MATMUL_DESC_TRANSA, i32::from(!b.by_rows))?;
            operation.set(set, CUBLASLT_MATMUL_DESC_TRANSB, i32::from(!a.by_rows))?;
            if let Some(bias) = bias {
                operation.set(set, CUBLASLT_MATMUL_DESC_EPILOGUE, sys::cublasLtEpilogue_t::CUBLASLT_EPILOGUE_BIAS)?;
                operation.set(set, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
            }
            let made = written(PLANNING, |to| api::cublasLtMatmulPreferenceCreate(to))?;
            let wishes = Owned(Handle(made), api::cublasLtMatmulPreferenceDestroy);
            let set = api::cublasLtMatmulPreferenceSetAttribute;
            wishes.set(set, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, WORKSPACE_BYTES)?;
            wishes.set(set, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, b.alignment)?;
            wishes.set(set, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, a.alignment)?;
            if dtype.is_half() {
                // The other ways of splitting a sum keep its parts in half precision.
                let in_f32 = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
                wishes.set(set, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, in_f32)?;
            }
            let [b, a, y] = layouts.each_ref().map(Owned::get);
            let mut choices: Vec<sys::cublasLtMatmulHeuristicResult_t> = vec![std::mem::zeroed(); ALGORITHMS];
            let mut found = 0;
            let status = api::cublasLtMatmulAlgoGetHeuristic(
                handle,
                operation.get(),
                b,
                a,
                y,
                y,
                wishes.get(),
                ALGORITHMS as i32,
                choices.as_mut_ptr(),
                &mut found,
            );
            if !supported(status, PLANNING)? {
                return Ok(None);
            }
            choices.truncate(found as usize);
            choices.retain(|choice| choice.state == cublasStatus_t::CUBLAS_STATUS_SUCCESS);
            Ok(Some(Self { operation, layouts, choices }))
        }
    }
}
