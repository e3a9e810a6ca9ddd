//! The collective of a job that `mpirun` or `srun` started.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, fs, thread};

use ::mpi::Threading;
use ::mpi::collective::SystemOperation;
use ::mpi::environment::Universe;
use ::mpi::topology::SimpleCommunicator;
use ::mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use sinew_ops_core::sequence::murmur::hash64a;
use sinew_ops_core::{DType, Element, Error, Result, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cpu::toolkit::Buffer;

use super::Collective;

/// The most elements in one call, since MPI counts them in an `i32`.
const MOST_PER_CALL: usize = 1 << 28;

/// A [`Collective`] over all the processes of an MPI job. Tensors on a GPU pass through host memory.
///
/// ```no_run
/// use sinew_train::{CategoricalCrossentropy, Mpi, Optimizer, Ranks, Trainer};
///
/// let ranks = Ranks::new(Mpi::init()?);
/// let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.001)).with_ranks(ranks.clone());
/// # Ok::<(), sinew_train::Error>(())
/// ```
///
/// Dropping it ends the process's use of MPI, which must happen on the thread that began it.
/// [`abort`](Collective::abort) writes the cause to standard error, and does not return.
pub struct Mpi {
    /// MPI is called by one thread at a time.
    universe: Mutex<Universe>,
    rank: usize,
    size: usize,
    local_rank: usize,
    cores: usize,
}

impl Mpi {
    /// Joins the job. A process can do so once; without a launcher it is a job of one rank.
    pub fn init() -> Result<Self> {
        let (universe, threading) = ::mpi::initialize_with_threading(Threading::Serialized)
            .ok_or_else(|| Error::invalid("MPI has already been started in this process"))?;
        if threading < Threading::Serialized {
            return Err(Error::invalid("this MPI library was built without support for threads"));
        }
        let world = universe.world();
        let host = world.split_shared(world.rank());
        let (local_rank, cores) = (host.rank() as usize, share_of_cores(&host));
        Ok(Self {
            rank: world.rank() as usize,
            size: world.size() as usize,
            local_rank,
            cores,
            universe: universe.into(),
        })
    }

    /// This process's number among those on its host, which suits as the number of its GPU.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// The cores that this process may run on, divided among the ranks that may run on the same ones. Train inside
    /// [`with_threads`](sinew_ops_cpu::with_threads) of it, or such ranks take cores from each other.
    pub fn cores(&self) -> usize {
        self.cores
    }

    fn lock(&self) -> MutexGuard<'_, Universe> {
        self.universe.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sum<T: Element + Equivalence>(&self, x: &Tensor) -> Result<Tensor> {
        let (own, mut sum, universe) = (x.to_device(cpu())?.contiguous()?, Buffer::<T>::new(x.len())?, self.lock());
        for (own, sum) in own.as_slice::<T>()?.chunks(MOST_PER_CALL).zip(sum.chunks_mut(MOST_PER_CALL)) {
            universe.world().all_reduce_into(own, sum, SystemOperation::sum());
        }
        sum.into_tensor(x.shape())?.to_device(x.device())
    }
}

/// Where the system doesn't say which cores those are, all the ranks of a host are taken to have the same.
fn share_of_cores(host: &SimpleCommunicator) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap_or_default();
    let (own, mut all) = (hash64a(allowed.as_bytes(), 0), vec![0u64; host.size() as usize]);
    host.all_gather_into(&own, &mut all[..]);
    let sharing = all.iter().filter(|&&other| other == own).count();
    (thread::available_parallelism().map_or(1, NonZero::get) / sharing).max(1)
}

impl Collective for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn broadcast(&self, x: &mut Tensor, root: usize) -> Result<()> {
        if root >= self.size {
            return Err(Error::argument("broadcast", "root", format_args!("a rank in 0..{}", self.size), root));
        }
        let (mut bytes, universe) = (x.to_le_bytes()?, self.lock());
        for chunk in bytes.chunks_mut(MOST_PER_CALL) {
            universe.world().process_at_rank(root as i32).broadcast_into(chunk);
        }
        *x = Tensor::from_le_bytes(&bytes, x.shape(), x.dtype(), x.device())?;
        Ok(())
    }

    fn all_reduce(&self, x: &mut Tensor) -> Result<()> {
        *x = match x.dtype() {
            DType::F32 => self.sum::<f32>(x)?,
            DType::F64 => self.sum::<f64>(x)?,
            other => return Err(Error::argument("all_reduce", "x", "f32 or f64", format_args!("{other}"))),
        };
        Ok(())
    }

    fn abort(&self, cause: &Error) {
        // Nothing runs after this, so nobody else could say why.
        let _ = writeln!(io::stderr(), "error: rank {}: {cause}", self.rank);
        self.lock().world().abort(1)
    }
}

impl fmt::Debug for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mpi({} of {})", self.rank, self.size)
    }
}
