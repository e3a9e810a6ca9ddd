//! The wording of errors.

use sinew_ops_core::extend::Meta;
use sinew_ops_core::internal::{Builder, Layout, Memory, Slice, SliceMut, Storage};
use sinew_ops_core::{DType, ErrorKind, Key, Result, Tensor};
use sinew_testkit::{Check, assert_error, device, noise, settled, tensor};

#[test]
fn errors_name_the_op_the_argument_and_both_sides() {
    let (x, ids) = (noise(&[2, 3]), tensor([0, 3]));
    let cases = [
        (&x + noise(&[4]), "add: argument `y`: expected a shape that broadcasts with [2, 3], got [4]"),
        (&x * &ids, "mul: argument `y`: expected dtype f32, got i32"),
        (&ids / 2, "div: argument `x`: expected a float dtype, got i32"),
        (&ids + 0.5, "add: argument `y`: expected a number that i32 holds, got 0.5"),
        (tensor([1u8]) + 256, "add: argument `y`: expected a number that u8 holds, got 256"),
        (ids.exp(), "exp: argument `x`: expected a float dtype, got i32"),
        (ids.gelu(), "gelu: argument `x`: expected a dtype that holds -0.7071067811865476, got i32"),
        (x.select(&x, 0), "select: argument `mask`: expected dtype bool, got f32"),
        (x.sum(2), "sum: argument `axis`: expected an axis in -2..2, got 2"),
        (x.sum([1, -1]), "sum: argument `axes`: expected each axis at most once, got [1, -1]"),
        (noise(&[2, 0]).max(1), "max: argument `x`: expected at least one element along axis 1, got shape [2, 0]"),
        (x.reshape([4, -1]), "reshape: argument `shape`: expected a shape for the 6 elements of [2, 3], got [4, -1]"),
        (x.squeeze(0), "squeeze: argument `axes`: expected axes of size 1, got axis 0 of [2, 3]"),
        (
            tensor(0).broadcast_to([1 << 40]).and_then(|x| Ok(x.unstack(0)?.remove(0))),
            "unstack: argument `axis`: expected at most 2^24 parts, got 1099511627776",
        ),
        (x.at(0, 2), "at: argument `position`: expected a position in -2..2, got 2"),
        (x.narrow(1, 2, 2), "narrow: argument `len`: expected a range inside 0..3, got 2..4"),
        (x.take(&ids, 1), "take: argument `index`: expected entries in 0..3, got 3 at position 1"),
        (x.take(&tensor([-1]), 1), "take: argument `index`: expected entries in 0..3, got -1 at position 0"),
        (x.take(&x, 1), "take: argument `index`: expected an integer dtype, got f32"),
        (ids.one_hot(2), "one_hot: argument `index`: expected entries in 0..2, got 3 at position 1"),
        (x.matmul(&x), "matmul: argument `b`: expected 3 rows, to follow shape [2, 3], got shape [2, 3]"),
        (x.linear(&noise(&[4, 2]), None), "linear: argument `weight`: expected shape [outputs, 3], got [4, 2]"),
        (x.linear(&x, Some(&x)), "linear: argument `bias`: expected f32[2], got f32[2, 3]"),
        (x.top_k(4, 1).map(|top| top.0), "top_k: argument `k`: expected at most 3, got 4"),
        (x.dropout(1.5, &Key::new(0, device()).unwrap()), "dropout: argument `rate`: expected a probability, got 1.5"),
        (
            Tensor::from_vec(vec![1, 2], [3], device()),
            "from_vec: argument `elements`: expected 3 elements for shape [3], got 2",
        ),
        (
            Tensor::zeros([1 << 30, 1 << 30], DType::U8, device()),
            "full: argument `shape`: expected at most 2^40 elements, got [1073741824, 1073741824]",
        ),
        (
            Tensor::arange(0, 5, 0, DType::I32, device()),
            "arange: argument `step`: expected a finite range of at most 2^40 steps, got 0 to 5 by 0",
        ),
        (
            Tensor::arange(0, 300, 1, DType::U8, device()),
            "arange: argument `dtype`: expected a dtype that holds 0 to 300 by 1, got u8",
        ),
    ];
    for (result, message) in cases {
        assert_eq!(settled(result).expect_err(message).to_string(), message);
    }
}

#[test]
fn an_error_carries_its_facts_and_places() {
    let error = noise(&[2]).to_vec::<f64>().unwrap_err().within("line 3").within("a.csv");
    assert_eq!(error.to_string(), "a.csv: line 3: to_vec: argument `T`: expected f32, got f64");
    assert!(matches!(error.kind(), ErrorKind::Argument { op, got, .. } if op == "to_vec" && got == "f64"));
}

#[test]
fn a_program_with_a_dtype_error_is_never_finished() {
    let builder = Builder::new("mixed");
    let sum = builder.input(DType::U8) + builder.input(DType::F64);
    for _ in 0..2 {
        assert_error(builder.finish(&[sum]).map(drop), "expected dtype u8, got f64");
    }
}

#[test]
fn memory_that_overstates_its_size_is_not_followed() {
    struct Overstated([f32; 2]);
    impl Memory for Overstated {
        fn dtype(&self) -> DType {
            DType::F32
        }
        fn count(&self) -> usize {
            4
        }
        fn host(&self) -> Option<Slice<'_>> {
            Some(self.0[..].into())
        }
        fn host_mut(&mut self) -> Option<SliceMut<'_>> {
            Some((&mut self.0[..]).into())
        }
    }
    let (meta, storage) = (Meta::new([4], DType::F32, sinew_ops_cpu::cpu()), Storage::new(Overstated([0.0; 2])));
    let mut x = Tensor::from_storage(meta, storage, Layout::row_major(&[4])).unwrap();
    assert_error(x.neg(), "not in host memory");
    assert_error(x.add_in_place(1), "not in host memory");
}

#[test]
fn a_bad_index_is_reported_though_the_result_is_empty() -> Result<()> {
    let (table, index) = (noise(&[3, 0]), tensor([[1, 7]]));
    let words = "entries in 0..3";
    Check::new("take", [table.clone(), index.clone()], |[x, index]| x.take(index, 0)).fails_with(words);
    Check::new("gather_add", [table.clone(), index.clone()], |[x, ids]| x.gather_add(ids)).fails_with(words);
    assert_error(table.index_add(&index, &noise(&[1, 2, 0]), 0), words);
    assert_eq!(table.take(&tensor([2]), 0)?.shape(), [1, 0]);
    Ok(())
}
