//! Seeded property tests: on any input an op gives what a plain loop gives, or an error. It never panics.
//!
//! ```
//! use sinew_testkit::property::{FLOATS, hold};
//!
//! hold(20, &[("exp", |d| {
//!     let x = d.any_array(0..=5, FLOATS);
//!     d.check([&x], |[x]| x.exp(), || x.map(f64::exp));
//! })]);
//! ```
//!
//! A row draws a valid call, which must succeed. In a third of the cases the [`Draw`] also spoils some of what it is
//! asked for. The op may then fail, and if it doesn't, the loop must be able to compute the same.
//!
//! `SINEW_TEST_EFFORT=100` runs a hundred times the cases.

mod array;
mod draw;
mod layout;
mod verdict;
mod windows;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{env, fs};

pub use array::{Array, with, wrapped};
pub use draw::{ANY, Draw, FLOATS, INTEGERS, NUMBERS};

use sinew_ops_core::{DType, Result, Tensor};

use crate::{device, settled};

/// The name of an op, and what draws and checks one call of it.
pub type Property = (&'static str, fn(&mut Draw));

/// Runs `cases` of each row, or an eighth of them on a GPU, and reports the first failure of each.
#[track_caller]
pub fn hold(cases: usize, rows: &[Property]) {
    let effort = env::var("SINEW_TEST_EFFORT").map_or(1.0, |text| text.parse().expect("SINEW_TEST_EFFORT is a number"));
    let share = if device() == sinew_ops_cpu::cpu() { 1.0 } else { 0.125 };
    let cases = (cases as f64 * effort * share).ceil() as usize;
    let failures: Vec<_> = rows.iter().filter_map(|row| run(row, cases).err()).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

/// Goes on past `cases` until a quarter of that many results had elements to compare.
fn run((name, property): &Property, cases: usize) -> Result<(), String> {
    let seed = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(131) ^ u64::from(byte));
    let mut compared = 0;
    for case in 0..2 * cases + 20 {
        let mut draw = Draw::new(seed ^ (case as u64) << 40);
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| property(&mut draw))) {
            // A fault that is left on the device would be blamed on the next row.
            _ = settled(Ok(()));
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            return Err(format!("{name}, case {case}: {}\n    after drawing {}", text.unwrap_or("?"), draw.notes));
        }
        compared += usize::from(draw.compared);
        if case + 1 >= cases && 4 * compared >= cases {
            println!("{name}: {} cases, {compared} compared", case + 1);
            return Ok(());
        }
    }
    Err(format!("{name}: only {compared} calls gave elements to compare"))
}

/// The name of an op, and a call of it on a column.
pub type Call = (&'static str, fn(&Tensor) -> Result<Tensor>);

/// Asserts an error, where a failed allocation would abort, for a column of zeros that only a view can hold.
#[track_caller]
pub fn assert_too_large(rows: &[Call]) {
    for (name, op) in rows {
        for dtype in [DType::F32, DType::F64] {
            let vast = Tensor::zeros([], dtype, device()).and_then(|zero| zero.broadcast_to([*draw::VAST, 1]));
            assert!(settled(vast.and_then(|x| op(&x))).is_err(), "{name} in {dtype}");
        }
    }
}

/// Asserts that the file or folder `tests` calls each public function in `sources`, but for those in `except`.
/// The paths start at `root`.
#[track_caller]
pub fn assert_all_called(root: &str, sources: &[&str], tests: &str, except: &[&str]) {
    fn text(path: &Path) -> String {
        match fs::read_dir(path) {
            Ok(folder) => folder.map(|entry| text(&entry.unwrap().path())).collect(),
            Err(_) => fs::read_to_string(path).unwrap(),
        }
    }
    let (root, mut previous) = (Path::new(root), "");
    let (sources, tests) = (sources.iter().map(|at| text(&root.join(at))).collect::<String>(), text(&root.join(tests)));
    let names = sources.lines().map(str::trim).filter_map(|line| {
        let hidden = std::mem::replace(&mut previous, line) == "#[doc(hidden)]";
        // In a table of formulas, a public op reads `fn name(x) = body;`.
        let formula = line.strip_prefix("fn ").filter(|rest| rest.contains(") = "));
        line.strip_prefix("pub fn ").or(formula).filter(|_| !hidden)?.split(['(', '<']).next()
    });
    let is_called = |name: &str| {
        tests.match_indices(name).any(|(at, _)| {
            tests[..at].ends_with(['.', ':', ' ', '(']) && tests[at + name.len()..].starts_with(['(', ':'])
        })
    };
    let names: Vec<_> = names.filter(|name| !name.starts_with('$')).collect();
    let missing: Vec<_> = names.iter().filter(|name| !except.contains(name) && !is_called(name)).collect();
    assert!(!names.is_empty() && missing.is_empty(), "no property test calls {missing:?}");
}
