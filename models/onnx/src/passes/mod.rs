//! Making the plan. It is made once, at load, and holds for inputs of any shape.

mod attention;
mod epilogue;
mod idioms;
mod liveness;
mod meaning;
mod values;

use sinew_ops_core::Result;

pub(crate) use self::meaning::Meaning;
pub(crate) use self::values::Values;
use crate::plan::{Block, Id, Plan};

pub(crate) fn plan(mut main: Block, mut values: Values, parameters: Vec<(Id, String)>) -> Result<Plan> {
    values.start_folding(parameters.iter().map(|(id, _)| *id));
    optimize(&mut main, &mut values)?;
    Ok(values.into_plan(main, parameters))
}

fn optimize(block: &mut Block, values: &mut Values) -> Result<()> {
    for mut node in std::mem::take(&mut block.nodes) {
        node.blocks.iter_mut().try_for_each(|inner| optimize(inner, values))?;
        block.nodes.extend(values.fold(node));
    }
    idioms::replace(block, values)?;
    attention::replace(block, values)?;
    liveness::prune(block);
    epilogue::absorb(block, values)
}
