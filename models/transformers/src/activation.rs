//! The names that configs have for activations.

use sinew_registry::Result;
use sinew_registry::layers::Activation;

use crate::folder::Settings;

impl Settings {
    /// By its name in transformers. The default is GELU.
    pub(crate) fn activation(&self, key: &str) -> Result<Activation> {
        self.activation_or(key, "gelu")
    }

    pub(crate) fn activation_or(&self, key: &str, default: &str) -> Result<Activation> {
        match &*self.get_or::<String>(key, default)? {
            "gelu" | "gelu_python" => Ok(Activation::Gelu),
            "gelu_new" | "gelu_pytorch_tanh" | "gelu_fast" => Ok(Activation::GeluApprox),
            "relu" => Ok(Activation::Relu),
            "silu" | "swish" => Ok(Activation::Swish),
            "tanh" => Ok(Activation::Tanh),
            _ => Err(self.unimplemented(key, "gelu, gelu_new, gelu_pytorch_tanh, relu, silu or tanh")),
        }
    }

    /// By the path of its class in PyTorch, as sentence-transformers saves it.
    pub(crate) fn activation_class(&self, key: &str) -> Result<Option<Activation>> {
        let Some(path) = self.get::<String>(key)? else { return Ok(None) };
        Ok(Some(match path.strip_prefix("torch.nn.").and_then(|path| path.rsplit('.').next()) {
            Some("Identity") => Activation::Identity,
            Some("GELU") => Activation::Gelu,
            Some("ReLU") => Activation::Relu,
            Some("Sigmoid") => Activation::Sigmoid,
            Some("SiLU") => Activation::Swish,
            Some("Tanh") => Activation::Tanh,
            _ => return Err(self.unimplemented(key, "torch.nn's Identity, GELU, ReLU, Sigmoid, SiLU or Tanh")),
        }))
    }
}
