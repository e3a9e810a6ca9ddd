use sinew_ops_core::{AttentionOptions, DType, Lengths, rotary_frequencies};
use sinew_testkit::device;
use sinew_testkit::property::{ANY, Array, Draw, FLOATS, hold, with};

use super::softmax;

/// What a plain loop needs to know of a call of attention.
#[derive(Debug)]
struct Call {
    scale: f64,
    causal: bool,
    window: Option<usize>,
    /// Of the queries and of the keys.
    lengths: Option<[Vec<usize>; 2]>,
}

impl Call {
    /// The inputs are `[batch, time, heads, width]`. An axis that `bias` lacks, or of size 1, repeats.
    fn attention(&self, [q, k, v]: [&Array; 3], bias: &Array) -> Array {
        let ([batch, time, heads, width], [_, _, key_heads, value_width]) = (q.sizes(), v.sizes());
        let mut y = Array::from_fn(&[batch, time, heads, value_width], q.dtype, |_| 0.0);
        let (mut first, mut first_key) = (0, 0);
        let [lengths, key_lengths] = self.lengths.clone().unwrap_or([vec![time], vec![k.shape[1]]]);
        let bias_at = |index: [usize; 4]| {
            let own = index[4 - bias.rank()..].iter().zip(&bias.shape);
            bias.at(&own.map(|(&at, &size)| if size == 1 { 0 } else { at }).collect::<Vec<_>>())
        };
        for (queries, keys) in lengths.into_iter().zip(key_lengths) {
            for row in 0..batch * queries * heads {
                let (item, query, head) = (row / heads / queries, row / heads % queries, row % heads);
                let of_key = |x: &Array, key, at| x.at(&[item, first_key + key, head / (heads / key_heads), at]);
                let score = |key: usize| {
                    let distance = (key + queries) as i64 - (query + keys) as i64;
                    let is_far = self.window.is_some_and(|window| distance.unsigned_abs() > window as u64);
                    if is_far || (self.causal && distance > 0) {
                        return f64::NEG_INFINITY;
                    }
                    let dot: f64 =
                        (0..width).map(|at| q.at(&[item, first + query, head, at]) * of_key(k, key, at)).sum();
                    dot * self.scale + bias_at([item, head, query, key])
                };
                let scores: Vec<f64> = (0..keys).map(score).collect();
                if scores.iter().all(|&score| score == f64::NEG_INFINITY) {
                    continue;
                }
                for (key, weight) in softmax(&scores).into_iter().enumerate() {
                    let place = ((item * time + first + query) * heads + head) * value_width;
                    (0..value_width).for_each(|at| y.data[place + at] += weight * of_key(v, key, at));
                }
            }
            (first, first_key) = (first + queries, first_key + keys);
        }
        y
    }
}

fn attention(d: &mut Draw) {
    d.ordinary();
    d.loosen(4.0);
    let (dtype, batch, is_ragged) = (d.pick(&[DType::F32, DType::F32, DType::F64]), d.pick(&[1, 1, 2, 0]), d.flag());
    let count = if is_ragged { d.pick(&[0, 1, 2, 3]) } else { 1 };
    let mut draw_lengths = || (0..count).map(|_| d.pick(&[0, 1, 1, 2, 5, 9, 26])).collect::<Vec<usize>>();
    let (lengths, others) = (draw_lengths(), draw_lengths());
    let key_lengths = if d.flag() { lengths.clone() } else { others };
    let (scale, causal) = (d.number(&[0.25, -0.125]), d.flag());
    let window = d.pick(&[None, None, Some(0), Some(3), Some(usize::MAX)]);
    let call = Call { scale, causal, window, lengths: is_ragged.then(|| [lengths.clone(), key_lengths.clone()]) };

    let (key_heads, group) = (d.pick(&[1, 2]), d.pick(&[1, 3]));
    let (width, value_width) = d.pick(&[(1, 2), (5, 3), (16, 16), (16, 32), (4, 0)]);
    let (time, key_time) = (lengths.iter().sum(), key_lengths.iter().sum());
    let q = d.array(&[batch, time, key_heads * group, width], dtype);
    let [k, v] = [width, value_width].map(|width| d.array(&[batch, key_time, key_heads, width], dtype));
    let spare = if is_ragged { d.pick(&[0, 2]) } else { 0 };
    let longest = |lengths: &[usize]| lengths.iter().max().unwrap_or(&0) + spare;
    let full = [batch, key_heads * group, longest(&lengths), longest(&key_lengths)];
    let [bias_shape, mask_shape] = [(); 2].map(|()| d.narrower(&full));
    let (bias, mask) = (d.array(&bias_shape, dtype), d.array(&mask_shape, DType::Bool));
    let (has_bias, has_mask) = (d.flag(), d.flag());

    let options = || {
        let options = AttentionOptions::new().scale(scale).causal(causal).window(window);
        let [lengths, key_lengths] = [&lengths, &key_lengths].map(|lengths| Lengths::new(lengths).unwrap());
        if is_ragged { options.lengths(&lengths).key_lengths(&key_lengths) } else { options }
    };
    let naive = || {
        let mut term = if has_bias { bias.clone() } else { Array::new(&[], dtype, vec![0.0]) };
        if has_mask {
            term = Array::zip(&[&term, &mask], |x| if x[1] == 0.0 { f64::NEG_INFINITY } else { x[0] });
        }
        call.attention([&q, &k, &v], &term)
    };
    d.check(
        [&q, &k, &v, &bias, &mask],
        |[q, k, v, bias, mask]| {
            let options = if has_bias { options().bias(bias) } else { options() };
            q.attention(k, v, &if has_mask { options.mask(mask) } else { options })
        },
        naive,
    );
}

fn rms_norm(d: &mut Draw) {
    let (shape, dtype, eps) = (d.shape(1..=4), d.pick(FLOATS), d.number(&[1e-2, 0.5]));
    let last = shape.len() - 1;
    let [x, weight] = [&shape, &shape[last..]].map(|shape| d.array(shape, dtype));
    let is_scaled = d.flag();
    let naive = || {
        let mean = x.reduce(&[x.rank() - 1], |line| line.iter().map(|x| x * x).sum::<f64>() / line.len() as f64);
        let y = Array::zip(&[&x, &mean], |x| x[0] / (x[1] + eps).sqrt());
        if is_scaled { Array::zip(&[&y, &weight], |x| x[0] * x[1]) } else { y }
    };
    d.loosen(2.0);
    d.check([&x, &weight], |[x, weight]| x.rms_norm(is_scaled.then_some(weight), eps), naive);
}

fn rotary(d: &mut Draw) {
    let (mut shape, dtype) = (d.shape(2..=4), d.pick(FLOATS));
    let (width, steps) = (d.pick(&[2, 5, 8, 38]), d.narrower(&shape[..shape.len() - 1]));
    let positions = d.array_of(&steps, DType::I32, |dice, _| dice.below(9) as f64 - 2.0);
    let frequencies = rotary_frequencies(d.pick(&[2, width]), 100.0);
    shape.push(width);
    let x = d.array(&shape, dtype);
    let naive = || {
        let (pairs, last) = (frequencies.len(), x.rank() - 1);
        let positions = positions.broadcast(&x.shape[..last - 1]);
        Array::from_fn(&x.shape, x.dtype, |index| {
            let at = index[last];
            let angle = positions.at(&index[..last - 1]) * f64::from(frequencies[at % pairs]);
            match at / pairs {
                0 => x.at(index) * angle.cos() - x.at(&with(index, last, at + pairs)) * angle.sin(),
                1 => x.at(index) * angle.cos() + x.at(&with(index, last, at - pairs)) * angle.sin(),
                _ => x.at(index),
            }
        })
    };
    d.check([&x, &positions], |[x, positions]| x.rotary(positions, &frequencies), naive);
}

fn triangles(d: &mut Draw) {
    let (x, is_lower) = (d.any_array(1..=4, ANY), d.flag());
    let diagonal = d.pick(&[0, 0, 1, -2, isize::MIN, isize::MAX]);
    d.refused_if(x.rank() < 2);
    let element = |index: &[usize]| {
        let own = index[x.rank() - 1] as isize - index[x.rank() - 2] as isize;
        if own == diagonal || (own < diagonal) == is_lower { x.at(index) } else { 0.0 }
    };
    let naive = || Array::from_fn(&x.shape, x.dtype, element);
    d.check([&x], |[x]| if is_lower { x.tril(diagonal) } else { x.triu(diagonal) }, naive);
}

fn positions(d: &mut Draw) {
    let lengths: Vec<usize> = (0..d.below(4)).map(|_| d.below(5)).collect();
    let each: Vec<f64> = lengths.iter().flat_map(|&length| (0..length).map(|at| at as f64)).collect();
    let result = Lengths::new(&lengths).and_then(|lengths| lengths.positions(device()));
    d.expect(result, || Array::new(&[each.len()], DType::I64, each.clone()));
}

#[test]
fn attention_matches_a_loop() {
    hold(200, &[("attention", attention)]);
}

#[test]
fn norms_positions_and_triangles_match_loops() {
    hold(100, &[("rms_norm", rms_norm), ("rotary", rotary), ("triangles", triangles), ("positions", positions)]);
}
