//! Sends tensors that are on GPUs straight from one to another.

use std::sync::Arc;

use sinew_ops_core::{Device, Error, Result, Tensor};
use sinew_ops_cuda::{Cuda, Nccl};

use super::{Collective, Ranks};

impl Ranks {
    /// From now on, tensors on `device` go through NCCL instead of through host memory. Every rank calls this with a
    /// GPU of its own. If all give the CPU, or there is only one rank, nothing changes.
    pub fn use_nccl(&self, device: Device) -> Result<()> {
        self.together(|| {
            let gpus = self.sum(vec![f64::from(Cuda::of(device).is_some())])?[0] as usize;
            if gpus == 0 || self.size() == 1 {
                return Ok(());
            }
            if gpus < self.size() {
                let size = self.size();
                return Err(Error::invalid(format!("the ranks disagree: only {gpus} of the {size} are on a GPU")));
            }
            Nccl::check_library()?;
            let id = self.broadcast(if self.rank() == 0 { Nccl::new_id()?.into() } else { Vec::new() })?;
            let id = id[..].try_into().map_err(Error::invalid)?;
            self.wrap_collective(|host| {
                Ok(Box::new(WithNccl { nccl: Nccl::join(device, id, host.rank(), host.size())?, host }))
            })
        })
    }
}

struct WithNccl {
    nccl: Nccl,
    /// For everything that is not on the GPU.
    host: Arc<dyn Collective>,
}

impl WithNccl {
    /// If this GPU has failed, the others wait for it on theirs and never come to an exchange on the host. So that
    /// must be an error here, which ends the job. In training the loss has just been read, and this waits for nothing.
    fn on_host(&self) -> Result<&dyn Collective> {
        self.nccl.wait().map(|()| &*self.host)
    }
}

impl Collective for WithNccl {
    fn rank(&self) -> usize {
        self.host.rank()
    }

    fn size(&self) -> usize {
        self.host.size()
    }

    fn broadcast(&self, x: &mut Tensor, root: usize) -> Result<()> {
        if x.device() != self.nccl.device() {
            return self.on_host()?.broadcast(x, root);
        }
        self.nccl.broadcast(x, root).map(|copy| *x = copy)
    }

    fn all_reduce(&self, x: &mut Tensor) -> Result<()> {
        if x.device() != self.nccl.device() {
            return self.on_host()?.all_reduce(x);
        }
        self.nccl.all_reduce(x).map(|sum| *x = sum)
    }

    fn abort(&self, cause: &Error) {
        self.host.abort(cause);
    }
}
