//! Whether this process trains alone, or is one of several that a launcher started.

use std::env;

use sinew_registry::ops_cpu::threads;
use sinew_registry::prelude::*;
use sinew_registry::train::Ranks;

/// Where launchers put the number of ranks: Open MPI, then MPICH and Intel MPI, then `srun`. The first that is set
/// counts, since `mpirun` may itself run under `srun`. Slurm's other counts are also set in a plain batch script.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Runs `work` with this rank's device. Only rank 0 goes on printing, and an error on any rank is an error on all.
pub(crate) fn on_every_rank<T>(device: &str, work: impl FnOnce(&Ranks, Device) -> Result<T>) -> Result<T> {
    let size_in = |variable| Some((variable, env::var(variable).ok()?.parse::<usize>().ok()?));
    match SIZE_VARIABLES.into_iter().find_map(size_in) {
        Some((variable, size @ 2..)) => join(variable, size, device, work),
        _ => work(&Ranks::default(), sinew_registry::device(device)?),
    }
}

pub(crate) fn describe(ranks: &Ranks, device: Device) -> String {
    match ranks.size() {
        1 => device.to_string(),
        size if device == cpu() => format!("{size} ranks, each on {} of the cpu's threads", threads()),
        size => format!("{size} ranks, the first on {device}"),
    }
}

#[cfg(feature = "mpi")]
fn join<T>(variable: &str, size: usize, device: &str, work: impl FnOnce(&Ranks, Device) -> Result<T>) -> Result<T> {
    use sinew_registry::ops_cpu::with_threads;
    use sinew_registry::train::Mpi;

    use crate::report;

    let mpi = Mpi::init()?;
    let (cores, local_rank) = (mpi.cores(), mpi.local_rank());
    let ranks = Ranks::new(mpi);
    if ranks.size() != size {
        return Err(Error::invalid(format!(
            "{variable} says that there are {size} ranks, but MPI finds {}; use the launcher of the MPI library that \
             sinew was built with",
            ranks.size()
        )));
    }
    if ranks.rank() > 0 {
        report::fall_silent();
    }
    let on_own_device = || {
        let device = own_device(device, local_rank)?;
        ranks.use_nccl(device)?;
        work(&ranks, device)
    };
    let outcome = with_threads(cores, || ranks.together(on_own_device));
    // The launcher kills every rank once one has failed, so this must be said while they still wait for each other.
    outcome.inspect_err(|error| {
        report::note(format_args!("error: {error}"));
        report::fall_silent();
    })
}

/// Plain `cuda` is the GPU of the rank's number on its host, unless the launcher shows each rank only its own.
#[cfg(feature = "mpi")]
fn own_device(name: &str, local_rank: usize) -> Result<Device> {
    use sinew_registry::ops_cuda::{cuda, device_count};

    if name == "cuda" && device_count().is_ok_and(|count| count > 1) {
        cuda(local_rank)
    } else {
        sinew_registry::device(name)
    }
}

#[cfg(not(feature = "mpi"))]
fn join<T>(variable: &str, size: usize, _: &str, _: impl FnOnce(&Ranks, Device) -> Result<T>) -> Result<T> {
    Err(Error::invalid(format!(
        "this is one of {size} ranks, but sinew was built without MPI, so each would train a copy of its own; \
         install it with `--features mpi`, or unset {variable} to train alone"
    )))
}
