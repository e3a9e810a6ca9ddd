//! Choosing which layers of a model become int8, and where its values stay quantized.
//!
//! The choice follows from the kinds of the layers alone, never from widths or data.

use sinew_layers::kinds::Pool;
use sinew_layers::{Model, Role};
use sinew_ops_core::Result;

use super::plan::Form;
use super::steps::{Kind, Step, steps, takes_quantized};
use crate::Activation;

/// A place in the float model whose range of values decides a quantization.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edge {
    Before(String),
    After(String),
}

/// How the layer at `path` is converted. One without an `input` is fused into an earlier one.
#[derive(Clone, Default)]
pub(super) struct Conversion {
    pub(super) path: String,
    pub(super) input: Option<Edge>,
    /// The path of the batch norm that folds into it.
    pub(super) batch_norm: Option<String>,
    pub(super) residual: Option<Edge>,
    /// The function of the activation layer that it absorbs.
    pub(super) activation: Option<Activation>,
    /// `None` gives floats.
    pub(super) output: Option<Edge>,
}

impl Conversion {
    pub(super) fn edges(&self) -> [Option<&Edge>; 3] {
        [&self.input, &self.residual, &self.output].map(Option::as_ref)
    }

    pub(super) fn form(&self) -> Form {
        Form {
            is_fused: self.input.is_none(),
            folds_batch_norm: self.batch_norm.is_some(),
            adds_residual: self.residual.is_some(),
            activation: self.activation,
            gives_quantized: self.output.is_some(),
        }
    }
}

/// The conversions of a model in which the layers at the paths `keep` stay as they are.
pub(super) fn conversions(model: &Model, keep: &[String]) -> Result<Vec<Conversion>> {
    let kept = keep.iter().map(|path| model.at(path).map_err(|error| error.within(format_args!("keeping `{path}`"))));
    let mut planner = Planner(Vec::new());
    planner.sequence(&steps(model, String::new(), &kept.collect::<Result<Vec<_>>>()?), None, &Wanted::Floats);
    Ok(planner.0)
}

/// What a run of steps should end in.
enum Wanted {
    Floats,
    QuantizedIfPossible,
    /// The sum of a join, which the run's last layer computes with this residual, activation and output.
    Sum(Conversion),
}

struct Planner(Vec<Conversion>);

impl Planner {
    /// Plans steps whose input is quantized if `quantized` says as what, and gives the same of their output.
    fn sequence(&mut self, mut steps: &[Step], mut quantized: Option<Edge>, wanted: &Wanted) -> Option<Edge> {
        let at_end = matches!(wanted, Wanted::QuantizedIfPossible);
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            let path = step.path.clone();
            let before = Edge::Before(path.clone());
            match &step.kind {
                Kind::Affine(affine) => {
                    let mut role = step.role;
                    let batch_norm = self.fuse(&mut steps, &mut role, |kind| matches!(kind, Kind::BatchNorm));
                    let end = match wanted {
                        Wanted::Sum(end) if steps.is_empty() => end.clone(),
                        _ if affine.activation().is_none() => Conversion::default(),
                        _ => self.close(&mut steps, batch_norm.unwrap_or(step), role, at_end),
                    };
                    let input = std::mem::replace(&mut quantized, end.output.clone()).or(Some(before));
                    self.0.push(Conversion {
                        path,
                        input,
                        batch_norm: batch_norm.map(|norm| norm.path.clone()),
                        ..end
                    });
                }
                Kind::Join { main, shortcut } => {
                    let floats = shortcut.last().map_or(before, |last| Edge::After(last.path.clone()));
                    let residual =
                        self.sequence(shortcut, quantized.clone(), &Wanted::QuantizedIfPossible).or(Some(floats));
                    let end = Conversion { residual, ..self.close(&mut steps, step, Role::Summed, at_end) };
                    quantized = self.sequence(main, quantized, &Wanted::Sum(end));
                }
                Kind::Pool(pool) if quantized.is_some() => {
                    let input = quantized.clone();
                    // A maximum keeps the quantization of its input.
                    let output = (*pool != Pool::Max).then(|| quantized.insert(Edge::After(path.clone())).clone());
                    self.0.push(Conversion { path, input, output, ..Conversion::default() });
                }
                Kind::Other(runs) => runs.iter().for_each(|run| _ = self.sequence(run, None, &Wanted::Floats)),
                _ => {}
            }
        }
        quantized
    }

    /// The activation and the output of a layer that has `role` once it does the work up to the step `last`.
    fn close(&mut self, steps: &mut &[Step], last: &Step, mut role: Role, at_end: bool) -> Conversion {
        let (activation, last) = match self.fuse(steps, &mut role, |kind| matches!(kind, Kind::Activation(_))) {
            Some(step @ Step { kind: Kind::Activation(activation), .. }) => (Some(*activation), step),
            _ => (None, last),
        };
        let output = takes_quantized(steps, at_end).then(|| Edge::After(last.path.clone()));
        Conversion { activation, output, ..Conversion::default() }
    }

    /// Takes the next step if it is of the kind asked for, and fuses with a layer of this `role`.
    fn fuse<'a>(&mut self, steps: &mut &'a [Step], role: &mut Role, is_kind: fn(&Kind) -> bool) -> Option<&'a Step> {
        let (next, rest) = steps.split_first().filter(|(next, _)| is_kind(&next.kind))?;
        *role = role.fuse(next.role)?;
        *steps = rest;
        self.0.push(Conversion { path: next.path.clone(), ..Conversion::default() });
        Some(next)
    }
}
