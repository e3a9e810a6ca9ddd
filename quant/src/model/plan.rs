//! Which layers of a model become int8, and where its values stay bytes.
//!
//! The plan follows from the kinds of the layers alone, never from widths or data. Loading a saved model plans again,
//! so a change to these rules needs a new version of the name `int8.v1`.

use sinew_layers::Model;
use sinew_layers::kinds::Pool;
use sinew_ops_core::Result;

use super::affine::Affine;
use super::steps::{Role, Step, steps, takes_bytes};
use crate::Activation;

/// A place in the float model whose range of values decides a quantization.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edge {
    Before(String),
    After(String),
}

pub(super) struct ProductSite {
    pub(super) affine: Affine,
    /// The path of the batch norm that folds into it.
    pub(super) norm: Option<String>,
    pub(super) input: Edge,
    pub(super) residual: Option<Edge>,
    pub(super) closing: Closing,
}

/// What becomes of a product's sum.
#[derive(Clone, Default)]
pub(super) struct Closing {
    /// The function of the activation layer that it absorbs.
    pub(super) absorbed: Option<Activation>,
    /// `None` gives floats.
    pub(super) output: Option<Edge>,
}

/// What takes the place of a layer.
pub(super) enum Site {
    Product(ProductSite),
    Mean {
        pool: Pool,
        input: Edge,
        output: Edge,
    },
    Maximum {
        input: Edge,
    },
    /// A batch norm or an activation whose work a product does.
    Fused,
}

impl Site {
    pub(super) fn edges(&self) -> Vec<&Edge> {
        match self {
            Self::Product(ProductSite { input, residual, closing, .. }) => {
                [input].into_iter().chain(residual).chain(&closing.output).collect()
            }
            Self::Mean { input, output, .. } => vec![input, output],
            Self::Maximum { input } => vec![input],
            Self::Fused => Vec::new(),
        }
    }
}

/// The sites, by path, of a model in which the layers at the paths `keep` stay as they are.
pub(super) fn plan(model: &Model, keep: &[String]) -> Result<Vec<(String, Site)>> {
    let kept = keep.iter().map(|path| model.at(path).map_err(|error| error.within(format_args!("keeping `{path}`"))));
    let mut sites = Sites(Vec::new());
    sites.sequence(&steps(model, String::new(), &kept.collect::<Result<Vec<_>>>()?), None, Ending::Floats);
    Ok(sites.0)
}

/// What follows a run of steps.
#[derive(Clone)]
enum Ending {
    Floats,
    BytesIfPossible,
    /// The sum of a join, which the run's last product computes.
    Sum {
        residual: Edge,
        closing: Closing,
    },
}

struct Sites(Vec<(String, Site)>);

impl Sites {
    /// Plans steps whose input is bytes if `bytes` says of what, and gives the same of their output.
    fn sequence(&mut self, mut steps: &[Step], mut bytes: Option<Edge>, ending: Ending) -> Option<Edge> {
        let at_end = matches!(ending, Ending::BytesIfPossible);
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            let (path, before) = (step.path.clone(), Edge::Before(step.path.clone()));
            match (&step.role, bytes.clone()) {
                (&Role::Product(affine), _) => {
                    let foldable = |role: &Role| matches!((affine, role), (Affine::Conv(_), Role::Norm));
                    let norm = self.fuse(&mut steps, foldable).map(|norm| norm.path.clone());
                    let (residual, closing) = match (&ending, affine.activation()) {
                        (Ending::Sum { residual, closing }, _) if steps.is_empty() => {
                            (Some(residual.clone()), closing.clone())
                        }
                        (_, Some(own)) => (None, self.close(&mut steps, norm.as_ref().unwrap_or(&path), own, at_end)),
                        (_, None) => (None, Closing::default()),
                    };
                    let input = std::mem::replace(&mut bytes, closing.output.clone()).unwrap_or(before);
                    self.0.push((path, Site::Product(ProductSite { affine, norm, input, residual, closing })));
                }
                (Role::Join { main, shortcut }, _) => {
                    let floats = shortcut.last().map_or(before, |last| Edge::After(last.path.clone()));
                    let residual = self.sequence(shortcut, bytes.clone(), Ending::BytesIfPossible).unwrap_or(floats);
                    let closing = self.close(&mut steps, &path, Activation::Identity, at_end);
                    bytes = self.sequence(main, bytes, Ending::Sum { residual, closing });
                }
                (Role::Pool(Pool::Max), Some(input)) => self.0.push((path, Site::Maximum { input })),
                (&Role::Pool(pool), Some(input)) => {
                    let output = bytes.insert(Edge::After(path.clone())).clone();
                    self.0.push((path, Site::Mean { pool, input, output }));
                }
                (Role::Other(runs), _) => runs.iter().for_each(|run| _ = self.sequence(run, None, Ending::Floats)),
                _ => {}
            }
        }
        bytes
    }

    /// The closing of a product whose work reaches as far as the layer at `last`.
    fn close(&mut self, steps: &mut &[Step], last: &str, own: Activation, at_end: bool) -> Closing {
        let next = self.fuse(steps, |role| own == Activation::Identity && matches!(role, Role::Activation(_)));
        let (absorbed, last) = match next {
            Some(Step { path, role: Role::Activation(activation) }) => (Some(*activation), &path[..]),
            _ => (None, last),
        };
        Closing { absorbed, output: takes_bytes(steps, at_end).then(|| Edge::After(last.to_owned())) }
    }

    /// Takes the next step if `accept` agrees.
    fn fuse<'a>(&mut self, steps: &mut &'a [Step], accept: impl Fn(&Role) -> bool) -> Option<&'a Step> {
        let (next, rest) = steps.split_first().filter(|(next, _)| accept(&next.role))?;
        self.0.push((next.path.clone(), Site::Fused));
        *steps = rest;
        Some(next)
    }
}
