//! Tuning aids that sinew's other crates share. This is not public API, and may change in any release.

pub use crate::toolkit::dots::add_i16_dots;
pub use crate::toolkit::exponentials::{CONFIDENT, balance, exponentiate, log_total};
pub use crate::toolkit::half::Half;
pub use crate::toolkit::isa::Isa;
pub use crate::toolkit::transpose::transpose;
pub use crate::toolkit::vectors::{CACHE_LINE, prefetch, prefetch_to_write};
