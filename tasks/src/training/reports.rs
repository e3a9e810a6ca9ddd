//! The files that record a run. They hold no times, so that one seed gives one folder, byte for byte.

use sinew_registry::train::{Epoch, Evaluation};

use super::curve::{Panel, Series, draw};
use crate::Score;

pub(super) const REPORTS: [&str; 2] = ["metrics.csv", "curve.svg"];

/// Told apart with any kind of colour vision.
const BLUE: &str = "#0072b2";
const ORANGE: &str = "#d55e00";

/// The contents of each of [`REPORTS`].
pub(super) fn reports(title: &str, history: &[Epoch], kept: usize) -> [String; 2] {
    let dev = |name: &str| Vec::from_iter(history.iter().filter_map(|epoch| epoch.dev.as_ref()?.get(name)));
    let train_loss: Vec<_> = history.iter().map(|epoch| epoch.loss).collect();
    let last = history.last().and_then(|epoch| epoch.dev.as_ref());
    let scores: Vec<_> = last.into_iter().flat_map(Evaluation::scores).map(|(name, _)| name).collect();

    let mut columns = vec![("train_loss".to_owned(), train_loss.clone()), ("dev_loss".to_owned(), dev("loss"))];
    // A class's name may hold anything.
    columns.extend(scores.iter().map(|name| (format!("dev_{}", name.replace([',', '"', '\n'], "_")), dev(name))));
    columns.retain(|(_, values)| values.len() == history.len());
    let mut table = columns.iter().fold("epoch".to_owned(), |line, (name, _)| format!("{line},{name}")) + "\n";
    for (row, epoch) in history.iter().enumerate() {
        table += &columns.iter().fold(epoch.number.to_string(), |line, (_, values)| format!("{line},{}", values[row]));
        table += "\n";
    }

    let held_out = |values| Series { name: "dev", colour: ORANGE, values };
    let train = Series { name: "train", colour: BLUE, values: train_loss };
    let mut panels = vec![Panel { title: "Loss".into(), series: vec![train, held_out(dev("loss"))] }];
    for name in scores {
        let (unit, factor) = if Score::is_share(name) { (" (%)", 100.0) } else { ("", 1.0) };
        let capitalized: String =
            name.chars().take(1).flat_map(char::to_uppercase).chain(name.chars().skip(1)).collect();
        let values = dev(name).iter().map(|value| value * factor).collect();
        panels.push(Panel { title: capitalized + unit, series: vec![held_out(values)] });
    }
    panels.iter_mut().for_each(|panel| panel.series.retain(|series| !series.values.is_empty()));
    [table, draw(title, &panels, kept)]
}
