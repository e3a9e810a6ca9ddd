//! What cuDNN's statuses mean.

use std::ffi::CStr;

use sinew_ops_core::{Error, Result};

use super::api;
use crate::driver::Status;

/// A `cudnnStatus_t`. It is a number, since newer versions have codes that an enum would lack.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(super) struct Code(u32);

impl Code {
    pub(super) const SUCCESS: Self = Self(0);

    /// Whether a call succeeded, or else refused this one convolution.
    pub(super) fn supported(self, doing: &str) -> Result<bool> {
        const DEVICE_ALLOCATION_FAILED: u32 = 4004;
        match self.0 {
            3000..4000 | DEVICE_ALLOCATION_FAILED if !self.blames_installation() => Ok(false),
            _ => self.check(doing).map(|()| true),
        }
    }

    /// A part of cuDNN is missing, or doesn't suit the others, the driver or the GPU.
    fn blames_installation(self) -> bool {
        matches!(self.0, 1002 | 1008 | 3005..=3009)
    }
}

impl Status for Code {
    fn check(self, doing: &str) -> Result<()> {
        if self == Self::SUCCESS {
            return Ok(());
        }
        let mut details = [0u8; 1024];
        // SAFETY: the first call writes at most that many bytes, and the second gives a static C string.
        let name = unsafe {
            api::cudnnGetLastErrorString(details.as_mut_ptr().cast(), details.len() - 1);
            CStr::from_ptr(api::cudnnGetErrorString(self)).to_string_lossy()
        };
        let details = CStr::from_bytes_until_nul(&details).unwrap_or_default().to_string_lossy();
        let mut message = format!("cuDNN failed while {doing}: {name} ({})", self.0);
        if !details.trim().is_empty() {
            message += &format!(": {}", details.trim());
        }
        if self.blames_installation() {
            message += "; its installation is incomplete, or doesn't suit this driver and GPU";
        }
        Err(Error::invalid(message))
    }
}
