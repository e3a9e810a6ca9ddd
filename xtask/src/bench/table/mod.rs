//! `cargo xtask table`: from the lines that `xtask/bench/run` keeps to the manual's table and chart.

mod chart;
mod markdown;
mod rows;

use std::fs;
use std::path::{Path, PathBuf};

use sinew_ops_core::{Error, Result};

const START: &str = "<!-- `cargo xtask table --write` replaces what follows. -->\n";
const END: &str = "<!-- The end of what it replaces. -->\n";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder that xtask/bench/run filled; target/bench by default
    folder: Option<PathBuf>,
    /// Replaces the table in docs/performance.md, and docs/speed.svg
    #[arg(long)]
    write: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let folder = options.folder.clone().unwrap_or_else(|| crate::workspace().join("target/bench"));
    let (rows, missing) = rows::read(&folder)?;
    if rows.is_empty() || options.write && !missing.is_empty() {
        let (folder, missing) = (folder.display(), missing.join(", "));
        return Err(Error::invalid(format_args!("{folder} lacks sinew's time or a Python library's for {missing}")));
    }
    let table = markdown::table(&rows);
    print!("{table}");
    for row in rows.iter().filter(|row| row.speed_up() < row.target) {
        eprintln!("{} is short of its target, {}×", row.workload.name, row.target);
    }
    if options.write {
        let (page, picture) =
            (crate::workspace().join("docs/performance.md"), crate::workspace().join("docs/speed.svg"));
        let old = read(&page)?;
        let parts = old.split_once(START).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
        let lost = || Error::invalid(format_args!("{} lacks the lines {START:?} and {END:?}", page.display()));
        let (before, after) = parts.ok_or_else(lost)?;
        fs::write(&page, format!("{before}{START}\n{table}\n{END}{after}")).map_err(|error| Error::io(&page, error))?;
        fs::write(&picture, chart::draw(&rows)).map_err(|error| Error::io(&picture, error))?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|error| Error::io(path, error))
}

/// Three significant digits, or all that come before the point.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().expect("a number was printed");
    format!("{value:.*}", (2.0 - rounded.log10().floor()).max(0.0) as usize)
}

/// Text that is only text in Markdown and in XML.
fn escaped(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || " .,-×".contains(c);
    let escape = |c: char| if plain(c) { c.to_string() } else { format!("&#{};", u32::from(c)) };
    text.chars().filter(|c| !c.is_control()).map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_three_digits() {
        for (value, text) in
            [(0.000_077_24, "0.0000772"), (2.0, "2.00"), (9.996, "10.0"), (154.4, "154"), (1234.6, "1235")]
        {
            assert_eq!(short(value), text);
        }
    }

    #[test]
    fn a_name_stays_text() {
        assert_eq!(escaped("<b>|&\n2×"), "&#60;b&#62;&#124;&#38;2×");
    }
}
