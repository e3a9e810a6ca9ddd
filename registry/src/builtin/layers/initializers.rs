//! `@initializers`.

use sinew_layers::Initializer;

use crate::{Error, Registered, Registry, register};

impl Registered for Initializer {
    const TABLE: &'static str = "initializers";
    const DESCRIPTION: &'static str = "an initializer";
}

pub(super) fn register(registry: &mut Registry) {
    register! { registry,
        /// Uniform, with variance `2 / (fan_in + fan_out)`.
        "glorot_uniform_init.v1"() -> Initializer { Ok(Initializer::glorot_uniform()) }
        /// Normal, with variance `2 / (fan_in + fan_out)`.
        "glorot_normal_init.v1"() -> Initializer { Ok(Initializer::glorot_normal()) }
        /// Uniform, with variance `2 / fan_in`.
        "he_uniform_init.v1"() -> Initializer { Ok(Initializer::he_uniform()) }
        /// Normal, with variance `2 / fan_in`.
        "he_normal_init.v1"() -> Initializer { Ok(Initializer::he_normal()) }
        /// Uniform, with variance `1 / fan_in`.
        "lecun_uniform_init.v1"() -> Initializer { Ok(Initializer::lecun_uniform()) }
        /// Normal, with variance `1 / fan_in`.
        "lecun_normal_init.v1"() -> Initializer { Ok(Initializer::lecun_normal()) }
        /// All zeros.
        "zero_init.v1"() -> Initializer { Ok(Initializer::zeros()) }
        /// Uniform between `lo` and `hi`.
        "uniform_init.v1"(lo: f64 = -0.1, hi: f64 = 0.1) -> Initializer { Ok(Initializer::uniform(lo, hi)) }
        /// Normal around zero. As in Thinc, `mean` is the standard deviation, whatever its name says.
        "normal_init.v1"(mean: f64 = 0) -> Initializer {
            if mean < 0.0 {
                return Err(Error::argument("normal_init", "mean", "a standard deviation of at least 0", mean));
            }
            Ok(Initializer::normal(mean))
        }
    }
}
