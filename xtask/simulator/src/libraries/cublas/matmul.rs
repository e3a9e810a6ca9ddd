//! The heuristic and the product. Each algorithm on offer demands all that its preferences allow.

use super::problem::Problem;
use super::{EXECUTION_FAILED, INVALID_VALUE, NOT_SUPPORTED, call};
use crate::driver::with_context;
use crate::ffi::{Handle, Out};
use crate::libraries::array::Array;
use crate::libraries::launch;
use crate::libraries::product::{Matrix, multiply};
use crate::settings::SETTINGS;
use crate::status::{Code, refuse, require};

const WIDEST_LOAD: u64 = 16;
const MOST_WORKSPACE: u64 = 4096;

/// What we keep in the opaque `cublasLtMatmulAlgo_t`.
#[repr(C)]
struct Algorithm {
    /// Identifies the types that it was chosen for.
    signature: u64,
    /// Of A, B, C, D and the bias.
    alignments: [u64; 5],
    workspace: u64,
    /// Its place among those on offer.
    place: u64,
}

/// `cublasLtMatmulHeuristicResult_t`.
#[repr(C)]
struct Heuristic {
    algorithm: Algorithm,
    workspace: usize,
    state: Code,
    waves: f32,
    reserved: [i32; 4],
}

impl Problem {
    fn signature(&self) -> u64 {
        self.layouts.iter().fold(1 + self.precision as u64, |signature, layout| signature << 8 | layout.element as u64)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmulAlgoGetHeuristic(
    handle: Handle,
    operation: Handle,
    a: Handle,
    b: Handle,
    c: Handle,
    d: Handle,
    preference: Handle,
    requested: i32,
    results: *mut Heuristic,
    returned: Out<i32>,
) -> Code {
    call(|library| {
        library.handles.get(handle)?;
        let returned = returned.ok_or(INVALID_VALUE)?.write(0);
        require!(requested > 0, INVALID_VALUE, "cuBLASLt: {requested} algorithms are requested");
        let (problem, preference) = (library.problem(operation, [a, b, c, d])?, library.preferences.get(preference)?);
        let [a, b, c, d] = preference.alignments.map(u64::from);
        let bias = problem.bias.as_ref().map_or(0, |bias| bias.address);
        let alignments = [a, b, c, d, bias].map(|value| 1 << (value | WIDEST_LOAD).trailing_zeros());
        let workspace = MOST_WORKSPACE.min(preference.max_workspace);
        require!(!results.is_null(), INVALID_VALUE, "cuBLASLt: no room for algorithms");
        let count = SETTINGS.cublas_algorithms.min(requested as usize);
        for place in 0..count {
            let algorithm = Algorithm { signature: problem.signature(), alignments, workspace, place: place as u64 };
            let result = Heuristic { algorithm, workspace: workspace as usize, state: 0, waves: 1.0, reserved: [0; 4] };
            // SAFETY: the caller's array has `requested` entries.
            unsafe { results.add(place).write(result) };
        }
        *returned = count as i32;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmul(
    handle: Handle,
    operation: Handle,
    alpha: *const u8,
    a: u64,
    a_layout: Handle,
    b: u64,
    b_layout: Handle,
    beta: *const u8,
    c: u64,
    c_layout: Handle,
    d: u64,
    d_layout: Handle,
    algorithm: Option<&Algorithm>,
    workspace: u64,
    workspace_size: usize,
    stream: Handle,
) -> Code {
    call(|library| {
        let (owner, current) =
            (*library.handles.get(handle)?, with_context(|_, device| Ok(device)).map_err(|_| EXECUTION_FAILED)?);
        require!(owner == current, EXECUTION_FAILED, "cuBLASLt: the handle is for device {owner}, not {current}");
        let problem = library.problem(operation, [a_layout, b_layout, c_layout, d_layout])?;
        // SAFETY: the caller's scales have the descriptor's scale type.
        let [alpha, beta] = [alpha, beta].map(|scale| unsafe { problem.scale.scalar(scale) }.ok_or(INVALID_VALUE));
        let (alpha, beta) = (alpha? * (1.0 + SETTINGS.cublas_error as f64 / 100.0), beta?);

        let addresses = [a, b, c, d, problem.bias.as_ref().map_or(0, |bias| bias.address)];
        let &Algorithm { signature, alignments, workspace: needed, place } = algorithm
            .ok_or_else(|| refuse(NOT_SUPPORTED, "cuBLASLt: a product without an algorithm is not simulated"))?;
        require!(place >= SETTINGS.cublas_refusals as u64, NOT_SUPPORTED, "cuBLASLt: refused, as was asked");
        require!(signature == problem.signature(), NOT_SUPPORTED, "cuBLASLt: the algorithm is for other types");
        let aligned = addresses.iter().zip(alignments).all(|(address, alignment)| address.is_multiple_of(alignment));
        require!(
            aligned,
            NOT_SUPPORTED,
            "cuBLASLt: A, B, C, D and bias at {addresses:x?} need alignments {alignments:?}"
        );
        require!(
            workspace_size as u64 >= needed,
            INVALID_VALUE,
            "cuBLASLt: a workspace of {workspace_size} bytes, not {needed}"
        );
        let usable = workspace.is_multiple_of(256) && (workspace != 0 || workspace_size == 0);
        require!(usable, INVALID_VALUE, "cuBLASLt: the workspace at {workspace:#x} must be aligned to 256 bytes");

        let Problem { layouts, precision, bias, .. } = problem;
        let [a, b, c, d] =
            std::array::from_fn(|index| Array { address: addresses[index], layout: layouts[index].clone() });
        let aligned = [&a, &b, &d].into_iter().chain((beta != 0.0).then_some(&c)).chain(&bias).all(Array::is_aligned);
        require!(aligned, INVALID_VALUE, "cuBLASLt: a null or misaligned pointer among {addresses:x?}");
        require!(
            c.address != d.address || c.layout == d.layout,
            INVALID_VALUE,
            "cuBLASLt: C is D, with another layout"
        );
        require!(!d.overlaps(&a) && !d.overlaps(&b), INVALID_VALUE, "cuBLASLt: D overlaps A or B");

        let [m, n, k] = [d.layout.dims[1], d.layout.dims[2], a.layout.dims[2]];
        // C is not read if beta is zero.
        let terms = [(beta != 0.0).then_some((beta, c)), bias.map(|bias| (1.0, bias))];
        let launched = launch("cublasLtMatmul", stream, (workspace, needed as usize), move |memory, device| {
            let (a, b) = (a.read(memory, device)?, b.read(memory, device)?);
            let mut sums = vec![0.0; a.len() / k * n];
            for ((a, b), sums) in a.chunks(m * k).zip(b.chunks(k * n)).zip(sums.chunks_mut(m * n)) {
                multiply(precision, Matrix(a, [k, 1]), Matrix(b, [n, 1]), [n, k], sums);
            }
            sums.iter_mut().for_each(|sum| *sum *= alpha);
            for (scale, term) in terms.iter().flatten() {
                sums.iter_mut().zip(term.read(memory, device)?).for_each(|(sum, term)| *sum += scale * term);
            }
            d.write(memory, device, &sums)
        });
        launched.map_err(|_| EXECUTION_FAILED)
    })
}
