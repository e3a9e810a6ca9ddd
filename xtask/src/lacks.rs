//! Telling the test matrix what this machine lacks.

use sinew_ops_cpu::instruction_set;
use sinew_ops_cuda::toolkit::Source;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Thing {
    Nvrtc,
    Gpu,
    BeyondAvx2,
}

/// Why the thing cannot be used, unless it can.
pub(crate) fn reason(thing: Thing) -> Option<String> {
    match thing {
        Thing::Nvrtc => {
            let probe = Source::new("probe.cu", "__global__ void probe() {}");
            probe.check("probe", 80).err().map(|error| error.to_string())
        }
        Thing::Gpu => sinew_ops_cuda::cuda(0).err().map(|error| error.to_string()),
        Thing::BeyondAvx2 => match instruction_set() {
            "avx512" | "avx2-vnni" => None,
            widest => Some(format!("the widest set here is {widest}")),
        },
    }
}
