//! Builds models, optimizers and the rest from config files in Thinc's `.cfg` format.
//!
//! ```
//! use sinew_registry::{Config, Registry};
//! use sinew_train::Schedule;
//!
//! let config: Config = "[rate]\n@schedules = \"decaying.v1\"\nbase_rate = 0.5\ndecay = 1".parse()?;
//! let rate: Schedule = Registry::new().build(&config, "rate")?;
//! assert_eq!(rate.at(1), 0.25);
//! # Ok::<(), sinew_registry::Error>(())
//! ```
//!
//! This crate never keeps global state: a [`Registry`] is a value, and a config can call only what is in it.

mod argument;
mod builtin;
mod config;
mod function;
mod reference;
mod registry;
mod resolve;
mod suggest;

pub use argument::{Argument, Registered, Serde, Slot};
pub use config::Config;
#[doc(hidden)]
pub use function::{Call, Function, Parameter};
pub use registry::Registry;
pub use resolve::Resolved;
pub use serde_json::{Value as Json, json};
pub use sinew_ops_core::{Error, Result};
pub use suggest::did_you_mean;
