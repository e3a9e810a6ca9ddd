//! Matrix products. Their names give the rows, the inner size and the columns.

use super::Case;
use crate::bench::step;

#[derive(Clone, Copy)]
enum Form {
    /// A constant weight, which is packed before the clock starts.
    Linear,
    /// Two operands that are new in each call, each of which may lie transposed.
    Fresh { transposed: [bool; 2] },
    /// This many products side by side.
    Batched(usize),
}

const PLAIN: Form = Form::Fresh { transposed: [false, false] };
const LEFT_TRANSPOSED: Form = Form::Fresh { transposed: [true, false] };
const RIGHT_TRANSPOSED: Form = Form::Fresh { transposed: [false, true] };

const PRODUCTS: &[(Form, &[[usize; 3]])] = &[
    (Form::Linear, &[[31, 97, 95], [32, 96, 96], [33, 96, 97], [2039, 283, 293], [2048, 288, 288]]),
    (Form::Linear, &[[1021, 1031, 1019], [1024, 1024, 1024], [256, 4096, 256], [128, 768, 3072]]),
    (Form::Linear, &[[1, 512, 512], [1, 2048, 2048], [2, 1024, 1024], [7, 1024, 1024]]),
    (Form::Linear, &[[1024, 1024, 1], [16384, 64, 1], [4096, 256, 2], [4096, 256, 4], [4096, 256, 10]]),
    (Form::Linear, &[[4096, 96, 17], [4096, 1, 256], [4096, 3, 64], [4096, 16, 256]]),
    (PLAIN, &[[64, 64, 64], [128, 512, 512], [509, 521, 523], [1, 1024, 1024], [1024, 1024, 1], [1, 65536, 1]]),
    (RIGHT_TRANSPOSED, &[[128, 784, 512], [509, 521, 523], [1, 1024, 1024], [4, 1024, 1024]]),
    (LEFT_TRANSPOSED, &[[512, 128, 784], [509, 521, 523], [256, 4096, 256], [17, 4096, 96], [1024, 1024, 1]]),
    (Form::Batched(96), &[[128, 64, 128], [128, 128, 64], [1, 64, 128], [128, 64, 1]]),
    (Form::Batched(4096), &[[4, 4, 4], [16, 16, 16]]),
];

pub(super) fn cases() -> Vec<Case> {
    PRODUCTS.iter().flat_map(|&(form, sizes)| sizes.iter().map(move |&size| case(form, size))).collect()
}

fn case(form: Form, [rows, inner, columns]: [usize; 3]) -> Case {
    let (count, name) = match form {
        Form::Linear => (1, "linear".to_owned()),
        Form::Fresh { transposed: [true, _] } => (1, "matmul, left transposed,".to_owned()),
        Form::Fresh { transposed: [_, true] } => (1, "matmul, right transposed,".to_owned()),
        Form::Fresh { .. } => (1, "matmul".to_owned()),
        Form::Batched(count) => (count, format!("matmul, {count} of")),
    };
    Case {
        name: format!("{name} {rows}x{inner}x{columns}"),
        multiplications: count * rows * inner * columns,
        elements: count * (rows * inner + inner * columns + rows * columns),
        prepare: Box::new(move |inputs| match form {
            Form::Linear => {
                let (x, weight) = (inputs.normal(&[rows, inner])?, inputs.normal(&[columns, inner])?);
                let bias = inputs.normal(&[columns])?;
                step(move || x.linear(&weight, Some(&bias)))
            }
            Form::Fresh { transposed } => {
                let a = if transposed[0] { inputs.normal(&[inner, rows])?.t() } else { inputs.normal(&[rows, inner]) }?;
                let mut b = inputs.normal(&if transposed[1] { [columns, inner] } else { [inner, columns] })?;
                step(move || {
                    // Write access drops the packed copy, as a step of an optimizer does.
                    b.as_slice_mut::<f32>()?;
                    if transposed[1] { a.linear(&b, None) } else { a.matmul(&b) }
                })
            }
            Form::Batched(_) => {
                let (a, b) = (inputs.normal(&[count, rows, inner])?, inputs.normal(&[count, inner, columns])?);
                step(move || a.matmul(&b))
            }
        }),
    }
}
