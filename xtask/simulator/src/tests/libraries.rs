use super::api::{call, download, make, ok, open, upload};

static ONE: f32 = 1.0;
static ZERO: f32 = 0.0;

#[test]
fn cublas_multiplies_within_what_it_was_promised() {
    let stream = open(0);
    let handle = make!(cublasLtCreate());
    let layout =
        |rows: usize, columns: usize, leading: usize| make!(cublasLtMatrixLayoutCreate(0, rows, columns, leading));
    let (square, column, preference) = (layout(2, 2, 2), layout(2, 1, 2), make!(cublasLtMatmulPreferenceCreate()));
    let fine = 1.0 + 1.0 / 4096.0;
    let (a, b) = (upload(&[fine, 2f32, 3.0, 4.0, 0.0], stream), upload(&[1f32, 10.0], stream));
    let cases = [
        // name, compute type, A, its layout, result
        ("strict", 68, a, square, Ok([30.0 + fine, 42.0])),
        ("TF32", 77, a, square, Ok([31.0, 42.0])),
        ("less aligned than preferred", 68, a + 4, square, Err(15)),
        ("short leading dimension", 68, a, layout(2, 2, 1), Err(7)),
        ("f64 compute type", 70, a, square, Err(15)),
    ];
    for (name, compute, a, a_layout, expected) in cases {
        let (operation, d) = (make!(cublasLtMatmulDescCreate(compute, 0)), upload(&[f32::NAN; 2], stream));
        let (mut result, mut count) = ([0u64; 12], 0i32);
        let (algorithm, one, zero) = (result.as_mut_ptr(), &raw const ONE, &raw const ZERO);
        let code = match call!(cublasLtMatmulAlgoGetHeuristic(
            handle,
            operation,
            a_layout,
            column,
            column,
            column,
            preference,
            1,
            algorithm,
            &raw mut count
        )) {
            0 => call!(cublasLtMatmul(
                handle, operation, one, a, a_layout, b, column, zero, d, column, d, column, algorithm, 0, 0, stream
            )),
            code => code,
        };
        assert_eq!(if code == 0 { download(d, stream) } else { Err(code) }, expected, "{name}");
    }
}

#[test]
fn cudnn_convolves_in_all_three_directions() {
    let stream = open(0);
    let handle = make!(cudnnCreate());
    ok!(cudnnSetStream(handle, stream));
    let row = |width: usize| {
        let tensor = make!(cudnnCreateTensorDescriptor());
        ok!(cudnnSetTensor4dDescriptor(tensor, 0, 0, 1, 1, 1, width));
        tensor
    };
    let (filter, convolution) = (make!(cudnnCreateFilterDescriptor()), make!(cudnnCreateConvolutionDescriptor()));
    ok!(cudnnSetFilter4dDescriptor(filter, 0, 0, 1, 1, 1, 2));
    // Padding 1 and stride 2 make the windows [0, x0] and [x1, x2].
    ok!(cudnnSetConvolution2dDescriptor(convolution, 0, 1, 1, 2, 1, 1, 1, 0));
    let [x, w, dy, out] =
        [&[1f32, 2.0, 3.0][..], &[10.0, 1.0], &[5.0, 7.0], &[f32::NAN; 3]].map(|values| upload(values, stream));
    let (input, output, one, zero) = (row(3), row(2), &raw const ONE, &raw const ZERO);

    let forward = |algorithm: u32, output: usize| {
        call!(cudnnConvolutionForward(
            handle,
            one,
            input,
            x,
            filter,
            w,
            convolution,
            algorithm,
            0,
            0,
            zero,
            output,
            out
        ))
    };
    assert_eq!([forward(0, input), forward(1, output), forward(4, output)], [2000, 2000, 3000]);
    assert_eq!((forward(0, output), download(out, stream)), (0, Ok([1f32, 23.0])));
    let (size, room) = (2048, upload(&[0u8; 2048], stream));
    ok!(cudnnConvolutionBackwardData(handle, one, filter, w, output, dy, convolution, 1, room, size, zero, input, out));
    assert_eq!(download(out, stream), Ok([5f32, 70.0, 7.0]));
    let of_filter = |algorithm: u32, beta: *const f32| {
        call!(cudnnConvolutionBackwardFilter(
            handle,
            one,
            input,
            x,
            output,
            dy,
            convolution,
            algorithm,
            room,
            size,
            beta,
            filter,
            out
        ))
    };
    assert_eq!([of_filter(0, zero), of_filter(1, one)], [3000, 2000]);
    assert_eq!((of_filter(1, zero), download(out, stream)), (0, Ok([14f32, 26.0])));
}

#[test]
fn library_modes_that_are_not_simulated_are_refused() {
    let (layout, convolution) =
        (make!(cublasLtMatrixLayoutCreate(0, 2, 2, 2)), make!(cudnnCreateConvolutionDescriptor()));
    let value = 1i32;
    let cases = [
        ("row-major order", call!(cublasLtMatrixLayoutSetAttribute(layout, 1, &raw const value, 4)), 7),
        ("a batch stride of four bytes", call!(cublasLtMatrixLayoutSetAttribute(layout, 6, &raw const value, 4)), 7),
        ("a flipped filter", call!(cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, 0, 0)), 2000),
        ("math that converts", call!(cudnnSetConvolutionMathType(convolution, 2)), 2000),
    ];
    for (name, code, expected) in cases {
        assert_eq!(code, expected, "{name}");
    }
}
