//! Running the legs of the test matrix.

use std::process::Command;
use std::time::Instant;

use xtask_matrix::{Package, Result, packages};

use crate::legs;
use crate::needs::{Need, Obstacle};
use crate::programs::{build_everything, succeeds};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Runs only the legs whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Fails if a leg is left out for want of a system library
    #[arg(long)]
    require_libraries: bool,
}

pub(crate) struct Leg {
    pub(crate) name: String,
    pub(crate) commands: Vec<Command>,
    pub(crate) needs: Vec<Need>,
}

impl Leg {
    fn obstacle(&self, packages: &[Package]) -> Result<Option<Obstacle>> {
        if self.needs.iter().any(|need| need.asks_xtask()) && !succeeds(&mut build_everything(packages))? {
            return Err("the tests do not build".into());
        }
        self.needs.iter().find_map(|need| need.obstacle().transpose()).transpose()
    }
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let packages = packages()?;
    let (mut rows, mut passed) = (Vec::new(), true);
    for mut leg in legs::all(&packages)?.into_iter().filter(|leg| leg.name.contains(&options.only)) {
        eprintln!("── {}", leg.name);
        let start = Instant::now();
        let (fine, outcome) = match leg.obstacle(&packages)? {
            Some(Obstacle::Library(needs)) => (!options.require_libraries, format!("left out: needs {needs}")),
            Some(Obstacle::Hardware(lack)) => (true, format!("left out: {lack}")),
            None if all_succeed(&mut leg.commands)? => (true, "passed".into()),
            None => (false, "FAILED".into()),
        };
        passed &= fine;
        rows.push((leg.name, start.elapsed().as_secs_f64(), outcome));
    }
    let Some(width) = rows.iter().map(|(name, ..)| name.len()).max() else {
        return Err(format!("no leg's name contains {:?}", options.only).into());
    };
    println!("\n{:width$}  seconds  result", "leg");
    rows.iter().for_each(|(name, seconds, outcome)| println!("{name:width$}  {seconds:7.1}  {outcome}"));
    Ok(passed)
}

fn all_succeed(commands: &mut [Command]) -> Result<bool> {
    commands.iter_mut().try_fold(true, |so_far, command| Ok(so_far & succeeds(command)?))
}
