//! Weights that are rounded in blocks, as the state of a layer.

use sinew_registry::layers::{Epilogue, ShapeRule};
use sinew_registry::prelude::*;
use sinew_registry::quant::{Bits, BlockWeight, block_linear};

const VALUES: &str = "W";
const SCALES: &str = "scales";

/// Declares the two tensors of a weight of `[nO, nI]`.
pub(super) fn declare(model: Model, bits: Bits) -> Model {
    let shapes = move |layer: &Model| Ok::<_, Error>(BlockWeight::shapes([layer.dim("nO")?, layer.dim("nI")?], bits));
    let values = ShapeRule::from_fn(move |layer| Ok(shapes(layer)?.0.to_vec()));
    let scales = ShapeRule::from_fn(move |layer| Ok(shapes(layer)?.1.to_vec()));
    model.with_state(VALUES, values, Initializer::zeros()).with_state(SCALES, scales, Initializer::zeros())
}

/// Gives a layer that has [declared](declare) them the rounded `weight`.
pub(super) fn set(model: &mut Model, weight: &Tensor, bits: Bits) -> Result<()> {
    let rounded = BlockWeight::new(weight, bits)?;
    model.set_param(VALUES, rounded.values().clone())?;
    model.set_param(SCALES, rounded.scales().clone())
}

pub(super) fn weight(layer: &Model) -> Result<BlockWeight> {
    // Casting a model widens the scales too, and loses nothing.
    let scales = layer.param(SCALES)?.cast(DType::BF16)?;
    BlockWeight::from_parts(layer.param(VALUES)?.clone(), scales, [layer.dim("nO")?, layer.dim("nI")?])
}

/// Whether the parameter at this path is such a weight's scales.
pub(crate) fn is_scales(path: &str) -> bool {
    path.rsplit('.').next() == Some(SCALES)
}

/// A table of embeddings in 8 bits, in place of the one in floats. It gives the rows of ids, and for rows of floats the
/// score of each id, as a tied head does.
pub(crate) fn block_table(float: &Model) -> Result<Model> {
    let forward = |x: &Value, pass: &Pass| {
        let table = weight(pass.model())?;
        x.map(|x| {
            if x.dtype().is_float() {
                return block_linear(x, &table, Epilogue::new());
            }
            let position = |id: i64| usize::try_from(id).map_err(|_| Error::invalid(format!("{id} is no token's id")));
            let ids = x.cast(DType::I64)?.to_vec()?.into_iter().map(position).collect::<Result<Vec<_>>>()?;
            table.rows(&ids)?.reshape([x.shape(), &table.shape()[1..]].concat())
        })
    };
    let model =
        Model::from_fn("block_table", forward).with_dim("nO", float.dim("nV")?).with_dim("nI", float.dim("nO")?);
    let mut model = declare(model, Bits::Eight);
    model.freeze();
    model.to_device(float.device())?;
    if float.is_initialized() {
        set(&mut model, float.param("E")?, Bits::Eight)?;
    }
    Ok(model)
}
