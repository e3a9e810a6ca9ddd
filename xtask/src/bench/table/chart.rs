//! The speed-ups as bars on a logarithmic scale.

use super::rows::{Row, geometric_mean, median};
use super::{escaped, short};

const WIDTH: f64 = 820.0;
/// The edges of the plot. The longest bar's label needs the room to its right.
const LEFT: f64 = 140.0;
const RIGHT: f64 = 700.0;
const TOP: f64 = 88.0;
const ROW: f64 = 25.0;

/// The chart brings its own background, so it stays readable where the page's theme is not the system's.
const STYLE: &str = "<style>
svg { font: 12px system-ui, sans-serif }
.card { fill: #ffffff } text { fill: #1f2328 } .faint { fill: #59636e }
.grid { stroke: #d1d9e0 } .python { fill: #4f9cf0 } .rust { fill: #e8a04c }
@media (prefers-color-scheme: dark) {
  .card { fill: #0d1117 } text { fill: #f0f6fc } .faint { fill: #9198a1 }
  .grid { stroke: #30363d } .python { fill: #2f7bd9 } .rust { fill: #c9852f }
}
</style>";

pub(super) fn draw(rows: &[Row]) -> String {
    let values = || rows.iter().flat_map(|row| [row.speed_up()].into_iter().chain(row.rust_speed_up()));
    // Bars start at 1, which is a tie.
    let (low, high) = (values().fold(1.0, f64::min) * 0.9, values().fold(2.0, f64::max));
    let x = |value: f64| LEFT + (RIGHT - LEFT) * (value / low).ln() / (high / low).ln();
    let (bottom, mean) = (TOP + ROW * rows.len() as f64, short(geometric_mean(rows.iter().map(Row::speed_up))));
    let median = short(median(rows.iter().map(Row::speed_up)));
    let title = format!("sinew's speed on a CPU over Python's best: median {median}×, geometric mean {mean}×");

    let mut parts = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {}">"#, bottom + 36.0),
        format!("<title>{}</title>\n{STYLE}", escaped(&title)),
        r#"<rect class="card" width="100%" height="100%" rx="8"/>"#.into(),
        text([16.0, 30.0], r#"font-size="15" font-weight="600""#, &title),
        bar("python", [16.0, 40.0], 49.0, 12.0),
        text([46.0, 59.0], "", "against the fastest Python library"),
        bar("rust", [388.0, 412.0], 53.0, 4.0),
        text([418.0, 59.0], "", "against the faster of candle and burn"),
    ];
    let ticks = (-3..6).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10f64.powi(power)));
    for tick in ticks.filter(|tick| (low..=high).contains(tick)) {
        parts.push(line("grid", x(tick), [TOP - 8.0, bottom]));
        parts.push(text([x(tick), bottom + 17.0], r#"class="faint" text-anchor="middle""#, &format!("{tick}×")));
    }
    for (index, row) in rows.iter().enumerate() {
        let (y, speed_up) = (TOP + ROW * index as f64, row.speed_up());
        parts.push(text([LEFT - 8.0, y + 11.0], r#"text-anchor="end""#, row.workload.name));
        parts.push(bar("python", [x(1.0), x(speed_up)], y, 13.0));
        parts.extend(row.rust_speed_up().map(|rust| bar("rust", [x(1.0), x(rust)], y + 14.0, 4.0)));
        let label = format!("{}× {}", short(speed_up), row.peer.0);
        parts.push(text([x(speed_up.max(1.0)) + 6.0, y + 10.5], "", &label));
    }
    parts.join("\n") + "\n</svg>\n"
}

fn text([x, y]: [f64; 2], attributes: &str, text: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y}" {attributes}>{}</text>"#, escaped(text))
}

fn bar(class: &str, [from, to]: [f64; 2], y: f64, height: f64) -> String {
    let (x, width) = (from.min(to), (to - from).abs());
    format!(r#"<rect class="{class}" x="{x:.1}" y="{y}" width="{width:.1}" height="{height}"/>"#)
}

fn line(class: &str, x: f64, [top, bottom]: [f64; 2]) -> String {
    format!(r#"<path class="{class}" d="M{x:.1} {top}V{bottom}"/>"#)
}
