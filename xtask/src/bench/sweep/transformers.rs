//! Attention, and matmuls with weights in fewer bits. Their share is of the peak in `f32`, which integers can pass.

use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{AttentionOptions, DType};
use sinew_quant::{Bits, BlockWeight, block_linear, dynamic_linear, dynamic_weight, half_linear};

use super::Case;
use crate::bench::step;

/// Sequences, queries, keys, heads and their width.
const ATTENTIONS: &[[usize; 5]] = &[
    [32, 24, 24, 12, 32],
    [16, 64, 64, 12, 32],
    [4, 256, 256, 12, 32],
    [1, 197, 197, 12, 64],
    [1, 2048, 2048, 4, 64],
    [1, 61, 509, 7, 40],
    [1, 1, 64, 9, 64],
    [1, 1, 2048, 9, 64],
];

/// Rows, inputs and outputs.
const MATMULS: &[[usize; 3]] = &[[1, 2048, 2048], [8, 576, 1536], [61, 577, 1531], [256, 576, 1536]];

#[derive(Clone, Copy)]
enum Weight {
    Half,
    Rows,
    Blocks(Bits),
}

pub(super) fn cases() -> Vec<Case> {
    let weights = [Weight::Half, Weight::Rows, Weight::Blocks(Bits::Eight), Weight::Blocks(Bits::Four)];
    let matmuls = weights.into_iter().flat_map(|weight| MATMULS.iter().map(move |&size| matmul(weight, size)));
    let exact = ATTENTIONS.iter().map(|&size| attention(size, false));
    let rounded = ATTENTIONS.iter().filter(|size| size[1] > 1).map(|&size| attention(size, true));
    exact.chain(rounded).chain(matmuls).collect()
}

fn attention([sequences, queries, keys, heads, width]: [usize; 5], allows_int16: bool) -> Case {
    let form = if allows_int16 { ", int16," } else { "" };
    Case {
        name: format!("attention{form} {sequences}x{queries}x{keys} heads {heads}x{width}"),
        multiplications: 2 * sequences * queries * keys * heads * width,
        elements: 2 * sequences * (queries + keys) * heads * width,
        prepare: Box::new(move |inputs| {
            let draw = |steps| inputs.normal(&[sequences, steps, heads, width]);
            let (queries, keys, values) = (draw(queries)?, draw(keys)?, draw(keys)?);
            step(move || queries.attention(&keys, &values, &AttentionOptions::new().allow_int16(allows_int16)))
        }),
    }
}

fn matmul(form: Weight, [rows, inner, columns]: [usize; 3]) -> Case {
    let (name, bits) = match form {
        Weight::Half => ("bf16", 16),
        Weight::Rows => ("int8 by rows", 8),
        Weight::Blocks(Bits::Four) => ("int4 in blocks", 4),
        Weight::Blocks(_) => ("int8 in blocks", 8),
    };
    Case {
        name: format!("linear, {name}, {rows}x{inner}x{columns}"),
        multiplications: rows * inner * columns,
        elements: rows * (inner + columns) + inner * columns * bits / 32,
        prepare: Box::new(move |inputs| {
            let (x, weight) = (inputs.normal(&[rows, inner])?, inputs.normal(&[columns, inner])?);
            match form {
                Weight::Half => {
                    let weight = weight.cast(DType::BF16)?;
                    step(move || half_linear(&x, &weight, Epilogue::new()))
                }
                Weight::Rows => {
                    let [weight, scale] = dynamic_weight(&weight)?;
                    step(move || dynamic_linear(&x, &weight, Epilogue::new().scale(&scale)))
                }
                Weight::Blocks(bits) => {
                    let weight = BlockWeight::new(&weight, bits)?;
                    step(move || block_linear(&x, &weight, Epilogue::new()))
                }
            }
        }),
    }
}
