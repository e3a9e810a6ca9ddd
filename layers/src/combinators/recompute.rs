//! Trading time for memory in training.

use crate::{Model, PathPattern, Result};

/// A layer whose activations are not kept for the backward pass, which runs it again instead. This is also called
/// gradient checkpointing.
///
/// The gradients, the dropout and the running statistics are what they would be without it. The result is `layer`
/// itself, so no path and no file changes, and prediction is as fast as before.
///
/// ```
/// use sinew_layers::{Activation, clone, gated_mlp, multi_head_attention, recompute, transformer_block};
///
/// let block = transformer_block(multi_head_attention(64, 4), gated_mlp(64, 128, Activation::Swish));
/// let encoder = clone(recompute(block), 12);
/// ```
pub fn recompute(layer: impl Into<Model>) -> Model {
    let mut layer = layer.into();
    layer.recomputes = true;
    layer
}

/// # Recomputing
impl Model {
    /// Applies [`recompute`] to the outermost layers whose named paths match a [`PathPattern`], such as `"layer.*"`.
    /// It is an error if there are none.
    pub fn recompute_layers(&mut self, pattern: &str) -> Result<()> {
        let pattern: PathPattern = pattern.parse()?;
        let layers = self.named_routes();
        pattern.expect_match(layers.iter().map(|(path, _)| path.as_str()), "layer")?;
        let mut outermost: Option<&[usize]> = None;
        for (_, route) in layers.iter().filter(|(path, _)| pattern.matches(path)) {
            if outermost.is_none_or(|outer| !route.starts_with(outer)) {
                self.follow_mut(route).recomputes = true;
                outermost = Some(route);
            }
        }
        Ok(())
    }
}
