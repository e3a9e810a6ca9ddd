//! Draws learning curves as SVG.

/// One plot, with epochs from 1 along the bottom.
pub(super) struct Panel<'a> {
    pub(super) title: String,
    pub(super) series: Vec<Series<'a>>,
}

pub(super) struct Series<'a> {
    pub(super) name: &'a str,
    pub(super) colour: &'static str,
    pub(super) values: Vec<f64>,
}

const PANEL_WIDTH: f64 = 440.0;
const HEIGHT: f64 = 340.0;
/// The edges of the plotting area within a panel.
const LEFT: f64 = 64.0;
const RIGHT: f64 = 416.0;
const TOP: f64 = 76.0;
const BOTTOM: f64 = 290.0;

/// The panels side by side, with a mark at the epoch that was kept.
pub(super) fn draw(title: &str, panels: &[Panel], kept: usize) -> String {
    let width = PANEL_WIDTH * panels.len() as f64;
    let title = escape(title);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" viewBox="0 0 {width} {HEIGHT}" role="img" font-family="sans-serif" font-size="12" fill="#333">
<title>{title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LEFT}" y="28" font-size="16" font-weight="bold">{title}</text>
"##
    );
    for (index, panel) in panels.iter().enumerate() {
        let offset = PANEL_WIDTH * index as f64;
        svg += &format!("<g transform=\"translate({offset})\">\n{}\n</g>\n", elements(panel, kept).join("\n"));
    }
    svg + "</svg>\n"
}

fn elements(panel: &Panel, kept: usize) -> Vec<String> {
    let epochs = panel.series.iter().map(|series| series.values.len()).max().unwrap_or(0);
    let values = || panel.series.iter().flat_map(|series| &series.values).copied().filter(|value| value.is_finite());
    let axis = Axis::around(values().reduce(f64::min).unwrap_or(0.0), values().reduce(f64::max).unwrap_or(1.0));
    let x = |epoch: usize| match epochs {
        0 | 1 => (LEFT + RIGHT) / 2.0,
        _ => LEFT + (RIGHT - LEFT) * (epoch as f64 - 1.0) / (epochs - 1) as f64,
    };
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * axis.fraction(value);

    let mut parts = vec![format!(r#"<text x="{LEFT}" y="60" font-weight="bold">{}</text>"#, escape(&panel.title))];
    for tick in axis.ticks() {
        parts.push(format!(r##"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="#e3e3e3"/>"##, y(tick)));
        parts.push(text(LEFT - 8.0, y(tick) + 4.0, "end", &axis.label(tick)));
    }
    let every = (round_step(epochs as f64 / 8.0) as usize).max(1);
    for epoch in (1..=epochs).filter(|epoch| epoch % every == 0 || (*epoch == 1 && every > 2)) {
        parts.push(text(x(epoch), BOTTOM + 18.0, "middle", &epoch.to_string()));
    }
    parts.push(text((LEFT + RIGHT) / 2.0, BOTTOM + 38.0, "middle", &format!("epoch (kept: {kept})")));
    parts.push(format!(r##"<path d="M{:.1} {TOP}V{BOTTOM}" stroke="#888" stroke-dasharray="3 3"/>"##, x(kept)));

    for (from_right, Series { name, colour, values }) in panel.series.iter().rev().enumerate() {
        let finite = || (1..).zip(values).filter(|(_, value)| value.is_finite());
        let points: Vec<_> = finite().map(|(epoch, &value)| format!("{:.1},{:.1}", x(epoch), y(value))).collect();
        parts.push(format!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="2"/>"#,
            points.join(" ")
        ));
        for (epoch, &value) in finite().filter(|&(epoch, _)| epoch == kept) {
            parts.push(format!(r#"<circle cx="{:.1}" cy="{:.1}" r="4" fill="{colour}"/>"#, x(epoch), y(value)));
        }
        let legend = RIGHT - 28.0 - 68.0 * from_right as f64;
        parts.push(format!(r#"<path d="M{} 56h16" stroke="{colour}" stroke-width="2"/>"#, legend - 22.0));
        parts.push(text(legend, 60.0, "start", name));
    }
    parts
}

/// A range that starts and ends on round numbers: `first` and `last` times `step`.
struct Axis {
    first: f64,
    last: f64,
    step: f64,
}

impl Axis {
    fn around(low: f64, high: f64) -> Self {
        let span = if high - low > high.abs() * 1e-6 { high - low } else { high.abs().max(1e-3) / 10.0 };
        let step = round_step(span / 5.0);
        let last = (high / step).ceil();
        Self { first: (low / step).floor().min(last - 1.0), last, step }
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.first as i64..=self.last as i64).map(|multiple| multiple as f64 * self.step)
    }

    fn fraction(&self, value: f64) -> f64 {
        (value / self.step - self.first) / (self.last - self.first)
    }

    fn label(&self, tick: f64) -> String {
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let plain = format!("{tick:.decimals$}");
        if plain.len() <= 7 { plain } else { format!("{tick:.2e}") }
    }
}

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `step`.
fn round_step(step: f64) -> f64 {
    let power = 10f64.powf(step.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&round| round >= step).unwrap_or(10.0 * power)
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escape(content))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace(char::is_control, " ")
}
