//! The files that record a run. They hold no times, so that one seed gives one folder, byte for byte.

use sinew_registry::train::{Epoch, Evaluation};

use super::curve::{Panel, Series, draw};

pub(super) const REPORTS: [&str; 2] = ["metrics.csv", "curve.svg"];

/// Told apart with any kind of colour vision.
const BLUE: &str = "#0072b2";
const ORANGE: &str = "#d55e00";

/// The contents of each of [`REPORTS`].
pub(super) fn reports(title: &str, history: &[Epoch], kept: usize) -> [String; 2] {
    let dev = |pick: fn(&Evaluation) -> Option<f64>| {
        history.iter().filter_map(|epoch| pick(epoch.dev.as_ref()?)).collect::<Vec<_>>()
    };
    let train_loss: Vec<_> = history.iter().map(|epoch| epoch.loss).collect();
    let (dev_loss, accuracy) = (dev(|dev| Some(dev.loss)), dev(|dev| dev.accuracy));

    let mut columns = vec![("train_loss", &train_loss), ("dev_loss", &dev_loss), ("dev_accuracy", &accuracy)];
    columns.retain(|(_, values)| !values.is_empty());
    let mut table = columns.iter().fold("epoch".to_owned(), |line, (name, _)| format!("{line},{name}")) + "\n";
    for (row, epoch) in history.iter().enumerate() {
        table += &columns.iter().fold(epoch.number.to_string(), |line, (_, values)| format!("{line},{}", values[row]));
        table += "\n";
    }

    let held_out = |values| Series { name: "dev", colour: ORANGE, values };
    let mut panels = vec![
        Panel {
            title: "Loss",
            series: vec![Series { name: "train", colour: BLUE, values: train_loss }, held_out(dev_loss)],
        },
        Panel { title: "Accuracy (%)", series: vec![held_out(accuracy.iter().map(|share| share * 100.0).collect())] },
    ];
    panels.iter_mut().for_each(|panel| panel.series.retain(|series| !series.values.is_empty()));
    panels.retain(|panel| !panel.series.is_empty());
    [table, draw(title, &panels, kept)]
}
