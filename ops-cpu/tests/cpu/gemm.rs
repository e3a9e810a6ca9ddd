//! The matrix product against a naive loop.

use sinew_ops_core::fusion::Epilogue;
use sinew_ops_core::{DType, Result};
use sinew_ops_cpu::toolkit::gemm::{Gathered, Halves, Matrix, Packed, Product, Right};
use sinew_ops_cpu::{cpu, with_threads};
use sinew_testkit::{Dice, assert_close, noise};

/// Small whole numbers, whose sums are exact in any order.
fn numbers(dice: &mut Dice, count: usize) -> Vec<f32> {
    dice.tensor(&[count], DType::I32).sub(2).unwrap().cast(DType::F32).unwrap().to_vec().unwrap()
}

/// The elements and strides of a matrix that is row-major, column-major, or has gaps.
fn laid_out(dice: &mut Dice, [rows, columns]: [usize; 2]) -> (Vec<f32>, [usize; 2]) {
    let strides = dice.pick(&[[columns, 1], [1, rows], [2 * columns + 1, 2]]);
    (numbers(dice, rows * strides[0] + columns * strides[1]), strides)
}

#[test]
fn products_of_any_size_and_layout_are_exact() -> Result<()> {
    let mut dice = Dice(5);
    let small: Vec<[usize; 3]> = (0..150).map(|_| [dice.below(20), dice.below(40), dice.below(150)]).collect();
    let large =
        [[67, 1301, 33], [301, 65, 129], [1, 700, 1100], [1, 1300, 530], [13, 290, 512], [40, 140, 600], [700, 90, 1]];
    let narrow: Vec<[usize; 3]> = (0..60).map(|_| [1 + dice.below(30), dice.below(1500), 1 + dice.below(13)]).collect();
    for [rows, inner, columns] in small.into_iter().chain(large).chain(large).chain(narrow) {
        let ((a, a_strides), (b, b_strides)) =
            (laid_out(&mut dice, [rows, inner]), laid_out(&mut dice, [inner, columns]));
        let (bias, residual) = (numbers(&mut dice, columns), numbers(&mut dice, rows * columns));
        let (stride, (epilogue, accumulate)) = (columns + dice.below(3), (dice.below(2) == 0, dice.below(3) == 0));
        let before = numbers(&mut dice, rows * stride);
        let mut want = before.clone();
        for (i, j) in (0..rows).flat_map(|i| (0..columns).map(move |j| (i, j))) {
            let term = |k| a[i * a_strides[0] + k * a_strides[1]] * b[k * b_strides[0] + j * b_strides[1]];
            let sum = (0..inner).map(term).sum::<f32>() + if accumulate { before[i * stride + j] } else { 0.0 };
            want[i * stride + j] = if epilogue { (sum + bias[j] + residual[i * columns + j]).max(0.0) } else { sum };
        }

        let (left, right) = (Matrix::new(&a, [rows, inner], a_strides), Matrix::new(&b, [inner, columns], b_strides));
        for right in [Right::Matrix(right), Right::from(&Packed::new(right)?)] {
            let (mut product, mut got) = (Product::new(left, right).accumulate(accumulate), before.clone());
            if epilogue {
                product = product.epilogue(Epilogue::new().bias(&bias[..]).residual(&residual[..]).relu(true), columns);
            }
            product.run(&mut got, stride)?;
            assert!(got == want, "{rows} x {inner} x {columns}, strides {a_strides:?} and {b_strides:?}");
        }
    }
    Ok(())
}

#[test]
fn gathered_rows_equal_their_unfolded_copy() -> Result<()> {
    let mut dice = Dice(6);
    for [rows, segments, segment_len, columns] in [[7, 3, 5, 20], [50, 9, 200, 70], [3, 2, 1500, 9], [20, 5, 300, 2]] {
        let (data, b) = (numbers(&mut dice, 2000), numbers(&mut dice, segments * segment_len * columns));
        let start = |_| if dice.below(4) == 0 { Gathered::ZEROS } else { dice.below(data.len() - segment_len) };
        let starts: Vec<usize> = (0..rows * segments).map(start).collect();
        let segment =
            |&start: &usize| data.get(start..).map_or(vec![0.0; segment_len], |rest| rest[..segment_len].to_vec());
        let unfolded: Vec<f32> = starts.iter().flat_map(segment).collect();

        let locate = |row: usize, found: &mut [usize]| found.copy_from_slice(&starts[row * segments..][..segments]);
        let right = Matrix::row_major(&b, segments * segment_len, columns);
        let (mut got, mut want) = (vec![0.0; rows * columns], vec![0.0; rows * columns]);
        Product::new(Gathered { data: &data, rows, segments, segment_len, locate: &locate }, right)
            .run(&mut got, columns)?;
        Product::new(Matrix::row_major(&unfolded, rows, segments * segment_len), right)
            .run_serial(&mut want, columns)?;
        assert!(got == want, "{segments} segments of {segment_len}");
    }
    Ok(())
}

#[test]
fn packing_and_threads_change_no_bit() -> Result<()> {
    for [rows, inner, columns] in [[1, 700, 1100], [300, 1300, 3], [200, 70, 1], [130, 300, 520], [16, 16, 16]] {
        let floats = |shape: &[usize]| noise(shape).to_device(cpu());
        for (a, b) in [
            (floats(&[rows, inner])?, floats(&[inner, columns])?),
            (floats(&[rows, inner])?, floats(&[columns, inner])?.t()?),
            (floats(&[inner, rows])?.t()?, floats(&[inner, columns])?),
        ] {
            let first = with_threads(1, || a.matmul(&b))?;
            assert_close(&first, &a.cast(DType::F64)?.matmul(&b.cast(DType::F64)?)?.cast(DType::F32)?, 1e-3);
            // The second call packs the right operand, and the third finds it packed.
            for b in [&b.mul(1.0)?, &b, &b] {
                assert_close(&a.matmul(b)?, &first, 0.0);
            }
        }
    }
    Ok(())
}

#[test]
#[should_panic(expected = "the output is too small")]
fn a_short_output_is_caught_before_any_write() {
    let square = Matrix::row_major(&[1.0; 4], 2, 2);
    let _ = Product::new(square, square).run(&mut [0.0; 3], 2);
}

#[test]
fn a_transposed_left_operand_gives_the_bits_of_its_copy() -> Result<()> {
    // Every height of the last strips, and enough columns for the strips to be copied.
    for rows in (97..109).chain([400]) {
        let (left, right) = (noise(&[90, rows]).to_device(cpu())?.t()?, noise(&[90, 270]).to_device(cpu())?);
        assert_close(&left.matmul(&right)?, &left.contiguous()?.matmul(&right)?, 0.0);
    }
    Ok(())
}

#[test]
fn halves_give_the_bits_of_their_widened_copy() -> Result<()> {
    for [rows, inputs, outputs] in
        [[1, 1, 13], [7, 129, 17], [50, 300, 75], [130, 1200, 40], [100, 70, 530], [99, 130, 700]]
    {
        let x = noise(&[rows, inputs]).to_device(cpu())?;
        let bias = noise(&[outputs]).to_device(cpu())?;
        let left = Matrix::of(&x)?;
        for dtype in [DType::BF16, DType::F16] {
            let weight = noise(&[outputs, inputs]).to_device(cpu())?.cast(dtype)?;
            let halves = match dtype {
                DType::BF16 => Halves::of_bf16(weight.as_slice()?, inputs),
                _ => Halves::of_f16(weight.as_slice()?, inputs),
            };
            let wide = weight.cast(DType::F32)?;
            let (mut got, mut want) = (vec![0.0; rows * outputs], vec![0.0; rows * outputs]);
            Product::new(left, halves).bias(bias.as_slice()?).run(&mut got, outputs)?;
            Product::new(left, Matrix::of(&wide)?.t()).bias(bias.as_slice()?).run_serial(&mut want, outputs)?;
            assert!(got == want, "{rows} x {inputs} x {outputs} in {dtype}");
        }
    }
    Ok(())
}

#[test]
fn a_large_product_over_nothing_is_zero() -> Result<()> {
    let mut y = vec![1.0; 400 * 512];
    Product::new(Matrix::row_major(&[], 400, 0), Matrix::row_major(&[], 0, 512)).run(&mut y, 512)?;
    assert!(y.iter().all(|&y| y == 0.0));
    Ok(())
}
