//! Empty sequences, ties and NaN, eagerly and under each transform.

use sinew_autodiff::grad;
use sinew_ops_core::{Ragged, Result, Tensor};
use sinew_testkit::{Check, tensor};

type Op = fn(&Ragged) -> Result<Tensor>;

fn on_three_rows<const N: usize>(name: &str, lengths: [usize; N], op: Op) -> Check<'static, 1> {
    Check::new(name, [tensor([[1.0f32], [3.0], [10.0]])], move |[x]| op(&Ragged::new(x.clone(), lengths)?))
}

#[test]
fn an_empty_sequence_has_a_sum_a_mean_and_windows() {
    let cases: [(&str, Op, Tensor); 3] = [
        ("sum", Ragged::reduce_sum, tensor([[4], [0], [10]])),
        ("mean", Ragged::reduce_mean, tensor([[2], [0], [10]])),
        ("seq2col", |x| Ok(x.seq2col(1)?.into_parts().0), tensor([[0, 1, 3], [1, 3, 0], [0, 10, 0]])),
    ];
    for (name, op, want) in cases {
        on_three_rows(name, [2, 0, 1], op).gives(&[want]);
    }
}

#[test]
fn an_empty_sequence_has_no_row_to_pick() {
    let cases: [(&str, Op); 3] = [
        ("reduce_max", |x| Ok(x.reduce_max()?.0)),
        ("reduce_first", Ragged::reduce_first),
        ("reduce_last", Ragged::reduce_last),
    ];
    for (name, op) in cases {
        let words = format!("{name}: argument `lengths`: expected no empty sequence, got 0 for sequence 1");
        on_three_rows(name, [2, 0, 1], op).fails_with(&words);
    }
}

#[test]
fn lengths_must_add_up_to_the_rows() {
    on_three_rows("too many", [2, 2], Ragged::reduce_sum).fails_with("the 3 rows, got a total of 4");
    on_three_rows("too few", [1, 1], Ragged::reduce_sum).fails_with("the 3 rows, got a total of 2");
}

#[test]
fn the_first_nan_or_tie_gets_the_value_the_position_and_the_gradient() -> Result<()> {
    type Maximum = fn(&Tensor) -> Result<(Tensor, Tensor)>;
    let ops: [(&str, Maximum); 2] = [
        ("maxout", |x| x.unsqueeze(0)?.maxout()),
        ("reduce_max", |x| Ragged::new(x.unsqueeze(1)?, [x.len()])?.reduce_max()),
    ];
    let cases = [(tensor([2.0, f32::NAN, 7.0, f32::NAN]), f32::NAN, 1), (tensor([4.0f32, 4.0, 1.0]), 4.0, 0)];
    for (name, op) in ops {
        for (x, largest, position) in &cases {
            Check::new(name, [x.clone()], |[x]| {
                let (largest, which) = op(x)?;
                Ok([largest.squeeze(..)?, which.squeeze(..)?, grad(|x| op(x)?.0.sum(..))(x)?])
            })
            .gives(&[tensor(*largest), tensor(*position), tensor(*position).one_hot(x.len())?]);
        }
    }
    Ok(())
}

#[test]
fn large_scores_in_a_sequence_stay_apart() {
    Check::new("softmax", [tensor([[30.0f32], [25.0]])], |[x]| Ragged::new(x.clone(), [2])?.softmax_sequences())
        .gives_about(&[tensor([[0.993_307], [0.006_693]])], 1e-6);
}
