//! The passes over a graph, in order.

use sinew_ops_core::Result;

use super::graph::Graph;
use super::{epilogue, fuse, idioms};

impl Graph {
    /// Every pass takes time in proportion to the number of ops.
    pub(crate) fn optimized(mut self) -> Result<Self> {
        self.prune();
        idioms::replace(&mut self)?;
        epilogue::absorb(&mut self);
        fuse::fuse(&mut self)?;
        self.prune();
        Ok(self)
    }
}
