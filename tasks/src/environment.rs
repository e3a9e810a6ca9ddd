//! What opening and training a model need beside its files.

use sinew_hub::Hub;
use sinew_registry::prelude::*;

use crate::builtin;

/// The functions that configs can name, the hub that pretrained models come from, and the device to run on.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Environment {
    /// Has the built-in tasks and layers. Add your own with [`register!`].
    pub registry: Registry,
    /// The CPU by default.
    pub device: Device,
    hub: Hub,
}

impl Environment {
    /// With the hub that the `HF_*` variables describe.
    pub fn new() -> Self {
        Self::with_hub(Hub::from_env())
    }

    /// With another hub, or one that reports its downloads.
    pub fn with_hub(hub: Hub) -> Self {
        let mut registry = Registry::new();
        builtin::register(&mut registry);
        #[cfg(feature = "images")]
        sinew_timm::register(&mut registry, &hub);
        #[cfg(feature = "transformers")]
        crate::transformers::register(&mut registry, &hub);
        #[cfg(feature = "generation")]
        crate::generation::register(&mut registry);
        Self { registry, device: cpu(), hub }
    }

    /// The same on another device.
    #[must_use]
    pub fn on(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Where `hf:` models come from.
    pub fn hub(&self) -> &Hub {
        &self.hub
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self::new()
    }
}
