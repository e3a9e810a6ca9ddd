//! The layers that arrange other layers.

use sinew_layers::{self as layers, Model};

use crate::size::Size;
use crate::{Error, Registered, Registry, Result, register};

/// Thinc's backend object, which `with_cpu` takes. In sinew the model's device plays its part.
struct Ops;

impl Registered for Ops {
    const TABLE: &'static str = "ops";
    const DESCRIPTION: &'static str = "a Thinc backend";
}

type Optional = Option<Model>;

/// Thinc names the first two layers of some combinators, and lets a config give them by name or by position.
fn at_least_two(op: &str, named: [Optional; 2], positional: Vec<Model>) -> Result<Vec<Model>> {
    let all: Vec<_> = named.into_iter().flatten().chain(positional).collect();
    if all.len() < 2 { Err(Error::argument(op, "*", "at least two layers", all.len())) } else { Ok(all) }
}

pub(super) fn register(registry: &mut Registry) {
    for name in ["NumpyOps", "CupyOps", "MPSOps", "AppleOps"] {
        register! { registry,
            /// Accepted for `with_cpu.v1`, and otherwise without effect.
            name() -> Ops { Ok(Ops) }
        }
    }
    register! { registry,
        /// Feeds each layer's output to the next.
        "chain.v1"(*children: Model) -> Model {
            if children.is_empty() {
                return Err(Error::argument("chain", "*", "at least one layer", 0));
            }
            Ok(layers::chain(children))
        }
        /// A chain of `n` copies of `orig`, each with its own parameters.
        "clone.v1"(orig: Model, n: usize) -> Model {
            let most = Size::default().plus(&orig).most_copies();
            if n > most.max(1) {
                return Err(Error::argument("clone", "n", format_args!("at most {most} copies of this layer"), n));
            }
            Ok(layers::clone(orig, n))
        }
        /// `x + layer(x)`.
        "residual.v1"(layer: Model) -> Model { Ok(layers::residual(layer)) }
        /// The sum of the outputs of two or more layers.
        "add.v1"(*children: Model, layer1: Optional = null, layer2: Optional = null) -> Model {
            at_least_two("add", [layer1, layer2], children).map(layers::add)
        }
        /// The outputs of the layers, side by side.
        "concatenate.v1"(*children: Model) -> Model { Ok(layers::concatenate(children)) }
        /// The outputs of two or more layers, as a tuple.
        "tuplify.v1"(*children: Model, layer1: Optional = null, layer2: Optional = null) -> Model {
            at_least_two("tuplify", [layer1, layer2], children).map(layers::tuplify)
        }
        /// Returns its input, and never runs the layers that it holds.
        "noop.v1"(*children: Model) -> Model { Ok(layers::noop_holding(children)) }
        /// Runs `l2r` over sequences and `r2l`, by default a copy, over their reverses.
        "bidirectional.v1"(l2r: Model, r2l: Optional = null) -> Model {
            Ok(match r2l {
                Some(r2l) => layers::bidirectional_with(l2r, r2l),
                None => layers::bidirectional(l2r),
            })
        }
        /// Runs `layer` on both halves of a pair, and `similarity` on the results.
        "siamese.v1"(layer: Model, similarity: Model) -> Model { Ok(layers::siamese(layer, similarity)) }
        /// Runs `layer` once for each distinct row of ids, in the order of `column`.
        "uniqued.v1"(layer: Model, column: isize = 0) -> Model { Ok(layers::uniqued(layer, column)) }
        /// Runs `layer` on all the rows of a batch, keeping its sequences apart.
        /// Each sequence of a list gets `pad` rows of zeros on both sides.
        "with_array.v1"(layer: Model, pad: usize = 0) -> Model { Ok(layers::with_array_padded(layer, pad)) }
        /// Like `with_array.v1`, but shows `layer` a padded batch as a matrix.
        "with_array2d.v1"(layer: Model, pad: usize = 0) -> Model { Ok(layers::with_array2d_padded(layer, pad)) }
        /// Shows `layer` the sequences as a list.
        "with_list.v1"(layer: Model) -> Model { Ok(layers::with_list(layer)) }
        /// Shows `layer` the sequences as a ragged batch.
        "with_ragged.v1"(layer: Model) -> Model { Ok(layers::with_ragged(layer)) }
        /// Shows `layer` the sequences as a padded batch.
        "with_padded.v1"(layer: Model) -> Model { Ok(layers::with_padded(layer)) }
        /// Shows `layer` a list of lists as one list, and splits the rows that it gives.
        "with_flatten.v1"(layer: Model) -> Model { Ok(layers::with_flatten_v1(layer)) }
        /// Shows `layer` a list of lists as one list, and nests the list that it gives.
        "with_flatten.v2"(layer: Model) -> Model { Ok(layers::with_flatten(layer)) }
        /// Runs `layer` on item `idx` of a tuple.
        "with_getitem.v1"(idx: usize, layer: Model) -> Model { Ok(layers::with_getitem(idx, layer)) }
        /// Shows `layer` an array with more axes as a matrix.
        "with_reshape.v1"(layer: Model) -> Model { Ok(layers::with_reshape(layer)) }
        /// Freezes `layer`, but for the parameters that match `train`, and adapts the linear maps that match `targets`.
        "lora.v1"(
            layer: Model, targets: Vec<String>, rank: usize = 8, alpha: f64 = 8.0, dropout: f64 = 0.0,
            train: Vec<String> = [],
        ) -> Model {
            let mut model = layer;
            layers::Lora::new(targets).rank(rank).alpha(alpha).dropout(dropout).train(train).apply(&mut model)?;
            Ok(model)
        }
        /// Keeps `layer` on the CPU. `ops` has no effect.
        "with_cpu.v1"(layer: Model, ops: Option<Ops> = null) -> Model {
            let _ = ops;
            Ok(layers::with_cpu(layer))
        }
    }
}
