//! `sinew completions`

use clap_complete::Shell;
use sinew_registry::Result;

use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub(crate) fn run(arguments: &Arguments, mut command: clap::Command) -> Result<()> {
    // Writing straight to standard output would panic if nobody were reading.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "sinew", &mut script);
    report::result(String::from_utf8_lossy(&script).trim_end())
}
