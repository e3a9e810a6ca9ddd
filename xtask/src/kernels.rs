//! Compiling every CUDA kernel of the workspace, without running any.
//!
//! A `.cu` file ends with comments such as `// compiles: softmax<f32, 16>; iota`, which name each of its kernels.

use std::fs;
use std::path::{Path, PathBuf};

use sinew_ops_core::{Error, Result};
use sinew_ops_cuda::toolkit::{self, Source};

/// NVRTC knows the last two from version 12.8 on.
const ARCHITECTURES: [u32; 4] = [80, 90, 100, 120];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Compiles only the files whose path contains this
    #[arg(long, default_value = "")]
    only: String,
}

pub(crate) fn run(options: &Options) -> Result<bool> {
    let (mut files, mut compiled, mut failed) = (Vec::new(), 0, 0);
    let known = toolkit::architectures()?;
    let architectures: Vec<u32> = ARCHITECTURES.into_iter().filter(|wanted| known.contains(wanted)).collect();
    find_sources(crate::workspace(), &mut files)?;
    files.retain(|path| path.to_string_lossy().contains(&options.only));
    for path in &files {
        match compile(path, &architectures) {
            Ok(count) => compiled += count,
            Err(error) => {
                eprintln!("{}: {error}", path.display());
                failed += 1;
            }
        }
    }
    let targets: Vec<_> = architectures.iter().map(|architecture| format!("sm_{architecture}")).collect();
    println!("{compiled} kernels compile for {}; {failed} of {} files failed", targets.join(", "), files.len());
    Ok(failed == 0 && compiled > 0 && !architectures.is_empty())
}

fn find_sources(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder).map_err(|source| Error::io(folder, source))? {
        let path = entry.map_err(|source| Error::io(folder, source))?.path();
        if path.is_dir() && !path.ends_with("target") && !path.ends_with(".git") {
            find_sources(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "cu") {
            found.push(path);
        }
    }
    Ok(())
}

fn compile(path: &Path, architectures: &[u32]) -> Result<usize> {
    let text = fs::read_to_string(path).map_err(|source| Error::io(path, source))?;
    let listed = text.lines().filter_map(|line| line.strip_prefix("// compiles:"));
    let names: Vec<&str> = listed.flat_map(|line| line.split(';')).map(str::trim).collect();
    if let Some(missing) =
        kernels(&text).find(|&kernel| names.iter().all(|name| name.split('<').next() != Some(kernel)))
    {
        return Err(Error::invalid(format_args!("no `// compiles:` comment names the kernel `{missing}`")));
    }
    let source = Source::generated(path.display().to_string(), with_own_headers(path, &text)?);
    for name in &names {
        architectures.iter().try_for_each(|&architecture| source.check(name, architecture))?;
    }
    Ok(names.len())
}

/// The text, with the headers that lie beside the file in place of their `#include` lines.
fn with_own_headers(path: &Path, text: &str) -> Result<String> {
    let expand = |line: &str| match line.strip_prefix("#include ").map(|name| name.trim_matches('"')) {
        None | Some("sinew.cuh") => Ok(format!("{line}\n")),
        Some(name) => fs::read_to_string(path.with_file_name(name)).map_err(|source| Error::io(name, source)),
    };
    text.lines().map(expand).collect()
}

/// The name of each `__global__` function: the word before its parameters, which are the last parentheses before its body.
fn kernels(text: &str) -> impl Iterator<Item = &str> {
    text.split("__global__").skip(1).filter_map(|rest| {
        let (head, mut depth) = (rest.split('{').next()?.trim_end(), 0);
        let opens = head.rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        })?;
        head[..opens].split_whitespace().next_back()
    })
}
