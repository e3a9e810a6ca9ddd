//! What to compile for, given the card, the driver and NVRTC.

use sinew_ops_core::{Error, Result};

use super::nvrtc;
use crate::driver::Version;

/// Ampere: the first cards with `bf16` and the int8 matrix instructions that kernels may use.
const OLDEST_CARD: Version = Version(8, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    /// Machine code for one architecture, such as 90.
    Machine(u32),
    /// PTX for the oldest card, which the driver translates for one that NVRTC doesn't know.
    Portable,
}

impl Target {
    pub(crate) fn for_card(capability: Version, driver: Version) -> Result<Self> {
        Self::choose(capability, driver, nvrtc::version()?, &nvrtc::architectures()?)
    }

    /// A driver runs machine code from any NVRTC of its major version, but reads no PTX that is newer than itself.
    fn choose(capability: Version, driver: Version, nvrtc: Version, known: &[u32]) -> Result<Self> {
        capability.at_least(OLDEST_CARD, "the card's compute capability")?;
        let architecture = capability.0 * 10 + capability.1;
        match known.contains(&architecture) {
            true if nvrtc.0 <= driver.0 => Ok(Self::Machine(architecture)),
            false if nvrtc <= driver => Ok(Self::Portable),
            _ => Err(Error::invalid(format_args!(
                "NVRTC is version {nvrtc}, but the driver runs only CUDA {driver}; update the driver, or use an older NVRTC"
            ))),
        }
    }

    pub(super) fn option(self) -> String {
        match self {
            Self::Machine(architecture) => format!("--gpu-architecture=sm_{architecture}"),
            Self::Portable => format!("--gpu-architecture=compute_{}{}", OLDEST_CARD.0, OLDEST_CARD.1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Target, Version};

    #[test]
    fn the_target_suits_card_driver_and_compiler() {
        let too_new = |nvrtc, driver| format!("NVRTC is version {nvrtc}, but the driver runs only CUDA {driver}");
        let cases = [
            // name, capability, driver, NVRTC, target
            ("all alike", (9, 0), (13, 0), (13, 0), Ok(Target::Machine(90))),
            ("an older NVRTC", (8, 0), (13, 0), (12, 8), Ok(Target::Machine(80))),
            ("NVRTC newer by a minor version", (9, 0), (13, 0), (13, 2), Ok(Target::Machine(90))),
            ("NVRTC newer by a major version", (9, 0), (12, 8), (13, 0), Err(too_new("13.0", "12.8"))),
            ("a card newer than NVRTC", (12, 0), (13, 0), (12, 4), Ok(Target::Portable)),
            ("PTX newer than the driver", (15, 0), (13, 0), (13, 2), Err(too_new("13.2", "13.0"))),
            ("an old card", (7, 5), (13, 0), (13, 0), Err("is version 7.5, but sinew needs 8.0".into())),
        ];
        for (name, capability, driver, nvrtc, want) in cases {
            let [capability, driver, nvrtc] = [capability, driver, nvrtc].map(|(major, minor)| Version(major, minor));
            match (Target::choose(capability, driver, nvrtc, &[75, 80, 90]), want) {
                (Err(error), Err(want)) => assert!(error.to_string().contains(&want), "{name}: {error}"),
                (got, want) => assert_eq!(got.ok(), want.ok(), "{name}"),
            }
        }
    }
}
