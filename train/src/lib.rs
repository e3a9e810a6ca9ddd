//! Optimizers, schedules, losses over whole batches, and a training loop that can be resumed and can run on several
//! processes.
//!
//! ```
//! use sinew_train::layers::{Init, chain, relu, softmax};
//! use sinew_train::{CategoricalCrossentropy, Optimizer, Tensor, Trainer, cpu};
//!
//! let x = Tensor::new([[0.0f32, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], cpu())?;
//! let y = Tensor::new([0i64, 1, 1, 0], cpu())?;
//! let mut model = chain((relu(32), softmax(None)));
//! model.initialize(Init::new().input(&x).output(&y))?;
//!
//! let data = (x, y);
//! let mut trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.05)).with_epochs(100);
//! let best = trainer.fit(&mut model, &data, Some(&data))?;
//! assert_eq!(best.dev.and_then(|dev| dev.accuracy), Some(1.0));
//! # Ok::<(), sinew_train::Error>(())
//! ```
//!
//! It re-exports the crates of [`layers`], [`losses`] and tensors ([`ops`]), so it can be your only dependency. The
//! `mpi` feature adds `Mpi`, which connects the [`Ranks`] of a job that `mpirun` started. The `cuda` feature adds `cuda`
//! and `Ranks::use_nccl`.
//!
//! This crate never touches a file but the [`Checkpoint`] that it is given, and never draws a random number that does
//! not follow from a seed. It prints only to say why it aborts an MPI job.
#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod batching;
mod checkpoint;
mod dataset;
mod evaluate;
mod fingerprint;
mod gradients;
mod loss;
mod optimizer;
mod parallel;
mod schedule;
mod trainer;

pub use batching::minibatches;
pub use checkpoint::{Checkpoint, SavedRun};
pub use dataset::Dataset;
pub use evaluate::{Criterion, Evaluation};
pub use loss::{CategoricalCrossentropy, CosineDistance, L2Distance, Loss, MissingValue};
pub use optimizer::{Optimizer, ParamGroup};
#[cfg(feature = "mpi")]
pub use parallel::Mpi;
pub use parallel::{Collective, Ranks};
pub use schedule::Schedule;
#[cfg(feature = "cuda")]
#[doc(no_inline)]
pub use sinew_ops_cuda::cuda;
pub use trainer::{Epoch, Event, Trainer};
#[doc(no_inline)]
pub use {
    sinew_layers as layers,
    sinew_layers::{FinalActivation, FromValue, Model, UpdateRule, Value},
    sinew_losses as losses, sinew_ops_core as ops,
    sinew_ops_core::{DType, Device, Error, ErrorKind, Key, Result, Tensor},
    sinew_ops_cpu::{cpu, with_threads},
};
