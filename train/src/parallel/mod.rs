//! Data parallelism: several processes, each with a copy of the model and a share of every batch.

mod buckets;
mod collective;
mod micro_batches;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "cuda")]
mod nccl;
mod ranks;
mod step;
mod whole_batch;

pub use self::collective::Collective;
#[cfg(feature = "mpi")]
pub use self::mpi::Mpi;
pub use self::ranks::Ranks;
