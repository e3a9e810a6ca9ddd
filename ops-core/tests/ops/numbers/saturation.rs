//! Derivatives beside a value that has rounded to 1.

use sinew_autodiff::{grad, jvp, vjp};
use sinew_ops_core::sequence::{GateOrder, LstmWeights};
use sinew_ops_core::{DType, Ragged, Result, Tensor};
use sinew_testkit::{Check, device, tensor};

use super::check;

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn sigmoid_slope(x: f64) -> f64 {
    sigmoid(x) * sigmoid(-x)
}

fn tanh_slope(x: f64) -> f64 {
    x.cosh().powi(-2)
}

#[test]
fn sigmoid_and_tanh_keep_their_slopes() -> Result<()> {
    check("at 20", tensor(20.0f32), Tensor::sigmoid, tensor(1.0), tensor(2.061_153_6e-9));
    for dtype in [DType::F32, DType::F64] {
        for at in [-40.0, -9.0, 1.0 / 65536.0, 0.0, 5.0, 20.0, 40.0] {
            let x = || tensor(at).cast(dtype);
            let (slope, bend) = (sigmoid_slope(at), -sigmoid_slope(at) * (at / 2.0).tanh());
            check("sigmoid", x()?, grad(Tensor::sigmoid), tensor(slope), tensor(bend));
            check("softplus", x()?, grad(Tensor::softplus), tensor(sigmoid(at)), tensor(slope));
            check("tanh", x()?, grad(Tensor::tanh), tensor(tanh_slope(at)), tensor(-2.0 * at.tanh() * tanh_slope(at)));
        }
    }
    Ok(())
}

#[test]
fn gated_activations_keep_their_tails() {
    // Φ(-6) and φ(6), and the same at 12.
    for (x, below, density) in
        [(-6.0, 9.865_876_450_4e-10, 6.075_882_849_8e-9), (-12.0, 1.776_482_112_1e-33, 2.146_383_735_7e-32)]
    {
        check("gelu", tensor(x as f32), Tensor::gelu, tensor(x * below), tensor(below + x * density));
    }
    let bend = sigmoid_slope(20.0) * (2.0 - 20.0 * 10f64.tanh());
    check("swish", tensor(20.0f32), grad(Tensor::swish), tensor(1.0), tensor(bend));
    check("mish", tensor(20.0f32), grad(Tensor::mish), tensor(1.0), tensor(tanh_slope(20.0) * (2.0 - 40.0)));
}

#[test]
fn a_confident_softmax_keeps_its_gradient() -> Result<()> {
    // 9,000 classes are more than a GPU's kernel holds.
    for (dtype, gap, classes) in
        [(DType::F32, 20.0, 2), (DType::F32, 12.0, 37), (DType::F64, 60.0, 3), (DType::F32, 40.0, 9000)]
    {
        let row = |leader: f64, other: f64| {
            let numbers = (0..classes).map(|class| if class == 1 { leader } else { other }).collect();
            Tensor::from_vec(numbers, [classes], device())
        };
        let (x, one_hot) = (row(gap, 0.0)?.cast(dtype)?, row(1.0, 0.0)?.cast(dtype)?);
        let excess = (classes - 1) as f64 * (-gap).exp();
        let (leader, other) = (1.0 / (1.0 + excess), (-gap).exp() / (1.0 + excess));
        let of_log = row(leader * excess, -other)?;
        let of_softmax = of_log.mul(leader)?;
        let in_sequence = |x: &Tensor| Ragged::new(x.clone(), [classes]);
        Check::new("softmax", [x, one_hot], |[x, dy]| {
            let sequence = |x: &Tensor| Ok(in_sequence(x)?.softmax_sequences()?.into_parts().0);
            Ok([
                x.log_softmax(0)?.at(0, 1)?,
                vjp(|x| x.log_softmax(0), x)?.1.call(dy)?,
                jvp(|x| x.log_softmax(0)?.at(0, 1), x, dy)?.1,
                vjp(|x| x.softmax(0), x)?.1.call(dy)?,
                jvp(|x| x.softmax(0), x, dy)?.1,
                dy.backprop_softmax(&x.softmax(0)?, 0)?,
                vjp(sequence, x)?.1.call(dy)?,
                in_sequence(dy)?.backprop_softmax_sequences(&in_sequence(&sequence(x)?)?)?.into_parts().0,
            ])
        })
        .gives_relative(
            &[vec![tensor(-excess.ln_1p()), of_log, tensor(leader * excess)], vec![of_softmax; 5]].concat(),
            2e-5,
        );
    }
    Ok(())
}

#[test]
fn an_lstm_gate_whose_tail_underflows_stays_open() {
    let hidden = |first_cell: &Tensor| {
        let zeros = tensor([[0.0f32]; 4]);
        let weights = LstmWeights::new(&zeros, &zeros, &tensor([-200.0f32, 200.0, 0.0, 200.0]))?;
        let weights = weights.with_initial_state(&tensor([0.0f32]), first_cell);
        Ragged::new(tensor([[1.0f32]]), [1])?.lstm(&[weights], GateOrder::Torch)?.data().sum(..)
    };
    check("lstm", tensor([0.5f32]), hidden, tensor(0.5f64.tanh()), tensor([tanh_slope(0.5)]));
}

#[test]
fn saturated_lstm_gates_keep_their_gradients() {
    let (i, f, g, o, first_cell) = (20.0, 22.0, 11.0f64, 24.0, 9.0);
    let cell = sigmoid(f) * first_cell + sigmoid(i) * g.tanh();
    let d_cell = sigmoid(o) * tanh_slope(cell);
    let d_bias = [
        d_cell * g.tanh() * sigmoid_slope(i),
        d_cell * first_cell * sigmoid_slope(f),
        d_cell * sigmoid(i) * tanh_slope(g),
        cell.tanh() * sigmoid_slope(o),
    ];
    let hidden = |bias: &Tensor| {
        let zeros = tensor([[0.0f32]; 4]);
        let weights = LstmWeights::new(&zeros, &zeros, bias)?;
        let weights = weights.with_initial_state(&tensor([0.0f32]), &tensor([first_cell as f32]));
        Ragged::new(tensor([[1.0f32]]), [1])?.lstm(&[weights], GateOrder::Torch)?.data().sum(..)
    };
    check("lstm", tensor([i, f, g, o].map(|sum| sum as f32)), hidden, tensor(1.0), tensor(d_bias));
}
