//! The test matrix.

pub(crate) mod directions;
mod gpu;
mod legs;
pub(crate) mod workspace;

use std::process::Command;
use std::time::Instant;

use sinew_ops_core::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Runs only the legs whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Fails if a leg is left out for want of a system library
    #[arg(long)]
    require_libraries: bool,
}

struct Leg {
    name: String,
    commands: Vec<Command>,
    obstacle: Option<Obstacle>,
}

enum Obstacle {
    Library(&'static str),
    Hardware(String),
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let (mut rows, mut passed) = (Vec::new(), true);
    for mut leg in legs::all()?.into_iter().filter(|leg| leg.name.contains(&options.only)) {
        eprintln!("── {}", leg.name);
        let start = Instant::now();
        let (fine, outcome) = match leg.obstacle {
            Some(Obstacle::Library(needs)) => (!options.require_libraries, format!("left out: needs {needs}")),
            Some(Obstacle::Hardware(lack)) => (true, format!("left out: {lack}")),
            None if all_succeed(&mut leg.commands)? => (true, "passed".into()),
            None => (false, "FAILED".into()),
        };
        passed &= fine;
        rows.push((leg.name, start.elapsed().as_secs_f64(), outcome));
    }
    let Some(width) = rows.iter().map(|(name, ..)| name.len()).max() else {
        return Err(Error::invalid(format_args!("no leg's name contains {:?}", options.only)));
    };
    println!("\n{:width$}  seconds  result", "leg");
    rows.iter().for_each(|(name, seconds, outcome)| println!("{name:width$}  {seconds:7.1}  {outcome}"));
    Ok(passed)
}

fn all_succeed(commands: &mut [Command]) -> Result<bool> {
    commands.iter_mut().try_fold(true, |so_far, command| {
        Ok(so_far & command.status().map_err(|source| Error::io(command.get_program(), source))?.success())
    })
}
