//! The kit's report, in Markdown.

use std::fmt::{self, Display, Formatter};

use serde::Deserialize;

use super::steps::{OPENING, Step};

/// How much of a failed step's output is kept, from its start and from its end.
const KEPT_LINES: usize = 150;

pub(super) enum Verdict {
    Passed,
    Failed(String),
    LeftOut(String),
}

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => write!(f, "passed"),
            Self::Failed(how) => write!(f, "FAILED ({how})"),
            Self::LeftOut(why) => write!(f, "left out ({why})"),
        }
    }
}

pub(super) struct Outcome {
    pub(super) verdict: Verdict,
    pub(super) seconds: f64,
    pub(super) output: String,
}

/// A line that a benchmark prints.
#[derive(Deserialize)]
struct Timing {
    name: String,
    seconds: f64,
}

impl Outcome {
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.verdict, Verdict::Failed(_))
    }

    pub(super) fn last_lines(&self, count: usize) -> String {
        let lines: Vec<_> = self.output.trim_end().lines().collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    /// The first error is often the cause of the others, and the end has the summary.
    fn excerpt(&self) -> String {
        let lines: Vec<_> = self.output.trim().lines().collect();
        if lines.len() <= 2 * KEPT_LINES {
            return lines.join("\n");
        }
        let omitted = lines.len() - 2 * KEPT_LINES;
        format!("{}\n[{omitted} more lines]\n{}", lines[..KEPT_LINES].join("\n"), self.last_lines(KEPT_LINES))
    }

    fn timings(&self) -> Vec<Timing> {
        self.output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

pub(super) struct Report {
    version: String,
    planned: usize,
    is_brief: bool,
    done: Vec<(Step, Outcome)>,
}

impl Report {
    pub(super) fn new(version: String, planned: usize, is_brief: bool) -> Self {
        Self { version, planned, is_brief, done: Vec::new() }
    }

    pub(super) fn add(&mut self, step: Step, outcome: Outcome) {
        self.done.push((step, outcome));
    }

    pub(super) fn failures(&self) -> usize {
        self.done.iter().filter(|(_, outcome)| outcome.has_failed()).count()
    }

    pub(super) fn summary(&self) -> String {
        let passed = self.done.iter().filter(|(_, outcome)| matches!(outcome.verdict, Verdict::Passed)).count();
        let failed = self.failures();
        let left_out = self.done.len() - passed - failed;
        let not_reached = self.planned - self.done.len();
        let steps = if self.is_brief { "Steps of a brief check" } else { "Steps" };
        format!("{steps}: {passed} passed, {failed} failed, {left_out} left out, {not_reached} not reached.")
    }

    fn write_benchmark(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut columns = Vec::new();
        let mut workloads = Vec::new();
        for (step, outcome) in &self.done {
            let timings = outcome.timings();
            let Some(column) = step.column.as_ref().filter(|_| !timings.is_empty()) else { continue };
            for timing in &timings {
                if !workloads.contains(&timing.name) {
                    workloads.push(timing.name.clone());
                }
            }
            columns.push((column, timings));
        }
        if columns.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n## Milliseconds for a call\n\nMost batches are 16 times larger on cuda than on the CPU.\n")?;
        let names: Vec<_> = columns.iter().map(|(name, _)| name.as_str()).collect();
        writeln!(f, "| Workload | {} |\n|---|{}", names.join(" | "), "---|".repeat(names.len()))?;
        for workload in workloads {
            write!(f, "| {workload} |")?;
            for (_, timings) in &columns {
                match timings.iter().find(|timing| timing.name == workload) {
                    Some(timing) => write!(f, " {:.5} |", timing.seconds * 1e3)?,
                    None => write!(f, " |")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "# {}\n\n{}\n", self.version, self.summary())?;
        writeln!(f, "| Step | Seconds | Result | Last line |\n|---|---|---|---|")?;
        for (step, outcome) in &self.done {
            let last = if step.column.is_some() { String::new() } else { outcome.last_lines(1).replace('|', "\\|") };
            writeln!(f, "| {} | {:.1} | {} | {last} |", step.name, outcome.seconds, outcome.verdict)?;
        }
        for (step, outcome) in &self.done {
            if outcome.has_failed() || step.name == OPENING {
                let command = step.command.join(" ");
                writeln!(
                    f,
                    "\n## {}: {}\n\n```text\n$ {command}\n{}\n```",
                    step.name,
                    outcome.verdict,
                    outcome.excerpt()
                )?;
            }
        }
        self.write_benchmark(f)
    }
}
