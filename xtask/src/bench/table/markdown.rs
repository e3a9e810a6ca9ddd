//! The table of results, between a summary and the peaks that it refers to.

use super::rows::{Ours, Row, geometric_mean, median};
use super::{escaped, short};
use crate::bench::Cost;

/// A smaller speed-up than this is within the noise between runs.
const TIE: f64 = 1.2;

const HEAD: &str = "Workload | sinew, ms | Fastest in Python, ms | Speed-up | candle, ms | burn, ms | Share of peak";

/// A processor with a wider set than AVX2 has two more columns.
pub(super) fn table(rows: &[Row]) -> String {
    let has_avx2 = rows.iter().any(|row| row.avx2.is_some());
    let head = format!("| {HEAD} |{}", if has_avx2 { " AVX2, ms | AVX2, share |" } else { "" });
    let rule = "--:|".repeat(head.matches('|').count() - 2);
    let lines: Vec<_> = rows.iter().map(|row| line(row, has_avx2)).collect();
    let mut text = format!("{}\n\n{head}\n|---|{rule}\n{}\n\n", summary(rows), lines.join("\n"));
    text += &format!("The measured peaks: {}.\n", peaks(rows, |row| Some(row.widest)));
    if has_avx2 {
        text += &format!("With AVX2: {}.\n", peaks(rows, |row| row.avx2));
    }
    text
}

fn summary(rows: &[Row]) -> String {
    let describe = |speed_ups: Vec<f64>| {
        let all = || speed_ups.iter().copied();
        let [median, mean, worst] = [median(all()), geometric_mean(all()), all().reduce(f64::min)?].map(short);
        let count = speed_ups.len();
        Some(format!(
            "{median} times as fast on the median of {count} workloads, {mean} by their geometric mean, and {worst} on the worst"
        ))
    };
    let ties = rows.iter().filter(|row| (1.0 / TIE..TIE).contains(&row.speed_up()));
    let ties: Vec<_> = ties.map(|row| format!("`{}`", row.workload.name)).collect();
    let lines = [
        describe(rows.iter().map(Row::speed_up).collect())
            .map(|how| format!("Against the fastest Python library on each workload, sinew is\n{how}.")),
        (!ties.is_empty()).then(|| format!("It only ties on {}.", ties.join(", "))),
        describe(rows.iter().filter_map(Row::rust_speed_up).collect())
            .map(|how| format!("Against the faster of candle and burn, it is\n{how}.")),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn line(row: &Row, has_avx2: bool) -> String {
    let time = |seconds: Option<f64>| seconds.map_or("–".into(), |seconds| short(seconds * 1e3));
    let note = match row.workload.cost {
        Cost::NominalFlops(_) | Cost::Int8Ops(_) => " †",
        Cost::Bytes(_) => " ‡",
        Cost::Flops(_) | Cost::Unstated => "",
    };
    let share = |ours: Option<Ours>| match ours.and_then(|ours| Some(ours.least? / ours.seconds)) {
        Some(share) => format!("{:.0}%{note}", 100.0 * share),
        None => "–".into(),
    };
    let mut cells = vec![
        format!("`{}`", row.workload.name),
        time(Some(row.widest.seconds)),
        format!("{} {}", escaped(&row.peer.0), time(Some(row.peer.1))),
        format!("**{}×**", short(row.speed_up())),
        time(row.candle),
        time(row.burn),
        share(Some(row.widest)),
    ];
    if has_avx2 {
        cells.extend([time(row.avx2.map(|ours| ours.seconds)), share(row.avx2)]);
    }
    format!("| {} |", cells.join(" | "))
}

/// The rates behind the shares.
fn peaks(rows: &[Row], ours: fn(&Row) -> Option<Ours>) -> String {
    let mut rates = [("GFLOP/s in `f32`", 0.0), ("GOP/s in int8", 0.0), ("GB/s from memory and the last cache", 0.0)];
    for row in rows {
        let (kind, count) = match row.workload.cost {
            Cost::Flops(count) | Cost::NominalFlops(count) => (0, count),
            Cost::Int8Ops(count) => (1, count),
            Cost::Bytes(count) => (2, count),
            Cost::Unstated => continue,
        };
        let rate = ours(row).and_then(|ours| ours.least).map_or(0.0, |least| count as f64 / least / 1e9);
        rates[kind].1 = rate.max(rates[kind].1);
    }
    let known = rates.iter().filter(|(_, rate)| *rate > 0.0).map(|(unit, rate)| format!("{rate:.0} {unit}"));
    known.reduce(|all, one| format!("{all}, {one}")).unwrap_or_else(|| "none".into())
}
