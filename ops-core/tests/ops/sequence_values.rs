//! What the sequence ops compute, on inputs small enough to check by hand.

use sinew_ops_core::sequence::{self, GateOrder, LstmWeights, SparseIndexing, murmur};
use sinew_ops_core::{DType, Key, Lengths, Padded, Ragged, Result, Tensor};
use sinew_testkit::{device, settled};

fn column(values: &[f32]) -> Tensor {
    Tensor::from_vec(values.to_vec(), [values.len(), 1], device()).unwrap()
}

fn ragged(values: &[f32], lengths: &[usize]) -> Ragged {
    Ragged::new(column(values), lengths).unwrap()
}

fn noise(seed: u64, shape: &[usize]) -> Tensor {
    Key::new(seed, device()).unwrap().normal(shape, DType::F32).unwrap()
}

fn data(batch: Result<Ragged>) -> Tensor {
    batch.unwrap().into_parts().0
}

/// Compares the printed forms, to four places.
fn check_all<const N: usize>(cases: [(&str, Tensor, &str); N]) {
    for (name, got, expected) in cases {
        let rounded = got.cast(DType::F64).and_then(|x| x.mul(1e4)?.round()?.div(1e4)?.add(0.0)).unwrap();
        assert_eq!(rounded.to_string().replace("\n", "").replace("  ", " "), expected, "{name}");
    }
}

#[test]
fn windows_stop_at_the_ends_of_sequences() -> Result<()> {
    let (x, batch) = (column(&[1.0, 3.0, 4.0, 5.0]), ragged(&[1.0, 3.0, 10.0], &[2, 0, 1]));
    let gradient = Tensor::new([[0.0f32, 0.0, 0.0], [-1.0, 0.0, 1.0], [2.0, 0.0, 0.0]], device())?;
    check_all([
        ("no neighbours", x.seq2col(0)?, "[[1], [3], [4], [5]]"),
        ("one", x.seq2col(1)?, "[[0, 1, 3], [1, 3, 4], [3, 4, 5], [4, 5, 0]]"),
        ("two", x.seq2col(2)?, "[[0, 0, 1, 3, 4], [0, 1, 3, 4, 5], [1, 3, 4, 5, 0], [3, 4, 5, 0, 0]]"),
        ("integers", x.cast(DType::U64)?.seq2col(1)?, "[[0, 1, 3], [1, 3, 4], [3, 4, 5], [4, 5, 0]]"),
        ("ragged", data(batch.seq2col(1)), "[[0, 1, 3], [1, 3, 0], [0, 10, 0]]"),
        ("backward", gradient.backprop_seq2col(1)?, "[[-1], [2], [1]]"),
        ("ragged backward", data(batch.with_data(gradient)?.backprop_seq2col(1)), "[[-1], [0], [0]]"),
    ]);
    Ok(())
}

#[test]
fn reductions_give_a_row_for_each_sequence() -> Result<()> {
    let (gaps, full) = (ragged(&[1.0, 3.0, 10.0], &[2, 0, 1]), ragged(&[1.0, 3.0, 3.0, -2.0], &[3, 1]));
    let (dy, lengths, (maxima, which)) = (column(&[6.0, 7.0]), full.lengths(), full.reduce_max()?);
    check_all([
        ("sum", gaps.reduce_sum()?, "[[4], [0], [10]]"),
        ("mean", gaps.reduce_mean()?, "[[2], [0], [10]]"),
        ("max", maxima, "[[3], [-2]]"),
        ("the first of ties", which.clone(), "[[1], [0]]"),
        ("first", full.reduce_first()?, "[[1], [-2]]"),
        ("last", full.reduce_last()?, "[[3], [-2]]"),
        ("sum backward", data(dy.backprop_reduce_sum(lengths)), "[[6], [6], [6], [7]]"),
        ("mean backward", data(dy.backprop_reduce_mean(lengths)), "[[2], [2], [2], [7]]"),
        ("max backward", data(dy.backprop_reduce_max(&which, lengths)), "[[0], [6], [0], [7]]"),
        ("first backward", data(dy.backprop_reduce_first(lengths)), "[[6], [0], [0], [7]]"),
        ("last backward", data(dy.backprop_reduce_last(lengths)), "[[0], [0], [6], [7]]"),
    ]);
    Ok(())
}

#[test]
fn the_first_maximum_or_the_first_nan_wins() -> Result<()> {
    let (nans, ties) = (column(&[2.0, f32::NAN, 7.0, f32::NAN]), Tensor::new([[4.0f32, 4.0, 1.0]], device())?);
    let (by_row, by_piece) = (Ragged::new(nans.clone(), [4])?.reduce_max()?, nans.t()?.maxout()?);
    let dense = column(&[0.0]).linear_maxout(&noise(0, &[1, 4, 1]), &nans.t()?)?;
    check_all([
        ("reduce_max", by_row.0, "[[NaN]]"),
        ("its row", by_row.1, "[[1]]"),
        ("maxout", by_piece.0, "[NaN]"),
        ("its piece", by_piece.1, "[1]"),
        ("dense maxout", dense, "[[NaN]]"),
        ("ties", ties.maxout()?.1, "[0]"),
        ("take_which", ties.take_which(&Tensor::new([2], device())?)?, "[1]"),
        ("backward", Tensor::new([5.0f32], device())?.backprop_maxout(&Tensor::new([1], device())?, 3)?, "[[0, 5, 0]]"),
    ]);
    Ok(())
}

#[test]
fn softmax_runs_down_each_sequence() -> Result<()> {
    let y = ragged(&[30.0, 25.0, -1e4, 0.0, 0.0], &[2, 1, 0, 2]).softmax_sequences()?;
    let dy = y.with_data(column(&[0.0, 0.0, 5.0, 1.0, 3.0]))?;
    let halves = Tensor::new([0.5f32, 0.5], device())?;
    check_all([
        ("large scores", y.data().clone(), "[[0.9933], [0.0067], [1], [0.5], [0.5]]"),
        ("backward", data(dy.backprop_softmax_sequences(&y)), "[[0], [0], [0], [-0.5], [0.5]]"),
        ("plain backward", Tensor::new([1.0f32, 3.0], device())?.backprop_softmax(&halves, -1)?, "[-0.5, 0.5]"),
    ]);
    let mut scores = noise(1, &[5, 7]);
    scores.softmax_in_place(-1)?;
    check_all([("in place", scores.sum(-1)?, "[1, 1, 1, 1, 1]")]);
    Ok(())
}

#[test]
fn products_and_norms_follow_thinc() -> Result<()> {
    let (a, b) =
        (Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], device())?, Tensor::new([[1.0f32, 0.0], [10.0, 1.0]], device())?);
    check_all([
        ("gemm", a.gemm(&b, false, false)?, "[[21, 2], [43, 4]]"),
        ("both transposed", a.gemm(&b, true, true)?, "[[1, 13], [2, 24]]"),
        ("batch_dot", a.batch_dot(&b)?, "[[1, 12], [3, 34]]"),
        ("batch_outer", a.batch_outer(&b)?, "[[31, 3], [42, 4]]"),
        ("dot", a.dot(&b.at(0, 1)?)?, "[12, 34]"),
        ("norm", a.at(0, 1)?.norm()?, "5"),
        ("clip_low", a.clip_low(2.5)?, "[[2.5, 2.5], [3, 4]]"),
        ("gather_add", a.gather_add(&Tensor::new([[1, 0, 1]], device())?)?, "[[7, 10]]"),
        ("positions", Tensor::position_encode(2, 3, 100.0, device())?, "[[0, 1, 0], [0.8415, 0.5403, 0.8415]]"),
    ]);
    Ok(())
}

#[test]
fn every_layout_gives_the_list_back() -> Result<()> {
    let list = [column(&[1.0]), column(&[]), column(&[2.0, 3.0]), column(&[4.0])];
    let (lengths, padded) = ([1, 0, 2, 1], Padded::from_list(&list)?);
    assert_eq!((padded.indices(), &padded.lengths()[..]), (&[2, 3, 0, 1][..], &[2, 1, 1, 0][..]));
    assert_eq!(Vec::from_iter(padded.size_at_t()), [3, 1]);
    let (flat, stacked) = (sequence::flatten(&list, 1)?, sequence::pad(&list, 3)?);
    check_all([
        ("padded", padded.data().squeeze(2)?, "[[2, 4, 1, 0], [3, 0, 0, 0]]"),
        ("flatten", flat.squeeze(1)?, "[0, 1, 0, 2, 3, 0, 4, 0]"),
        ("pad", stacked.squeeze(2)?, "[[1, 0, 0], [0, 0, 0], [2, 3, 0], [4, 0, 0]]"),
        ("reverse", data(Ragged::from_list(&list)?.reverse()), "[[1], [3], [2], [4]]"),
    ]);
    let round_trips = [
        Ragged::from_list(&list)?.to_list()?,
        padded.to_list()?,
        sequence::unflatten(&flat, lengths, 1)?,
        sequence::unflatten(&sequence::flatten(&list, 0)?, lengths, 0)?,
        sequence::unpad(&stacked, lengths)?,
    ];
    round_trips.iter().for_each(|back| assert_eq!(format!("{back:?}"), format!("{list:?}")));
    Ok(())
}

#[test]
fn empty_batches_and_empty_sequences_have_results() -> Result<()> {
    let weights = [LstmWeights::new(&noise(0, &[8, 1]), &noise(1, &[8, 2]), &noise(2, &[8]))?];
    for lengths in [&[][..], &[0, 0]] {
        let batch = ragged(&[], lengths);
        assert_eq!(batch.reduce_mean()?.to_vec::<f32>()?, vec![0.0; lengths.len()]);
        assert_eq!(batch.softmax_sequences()?.data().shape(), [0, 1]);
        assert_eq!(batch.seq2col(2)?.data().shape(), [0, 5]);
        assert_eq!(batch.window_maxout(1, &noise(0, &[4, 2, 3]), &noise(1, &[4, 2]))?.data().shape(), [0, 4]);
        assert_eq!(batch.lstm(&weights, GateOrder::Torch)?.data().shape(), [0, 2]);
        assert_eq!(batch.to_padded()?.data().shape(), [0, lengths.len(), 1]);
        assert_eq!(batch.to_padded()?.to_list()?.len(), lengths.len());
    }
    assert_eq!(ragged(&[], &[]).reduce_max()?.0.shape(), [0, 1]);
    Ok(())
}

#[test]
fn hashes_match_the_reference_values() -> Result<()> {
    let fox = b"The quick brown fox jumps over the lazy dog";
    assert_eq!(murmur::x86_32(fox, 0), 0x2e4f_f723);
    assert_eq!(murmur::x64_128(fox, 0), [0xbc07_1b6c, 0xe34b_bc7b, 0xc49a_9347, 0x7a43_3ca9]);
    let ids = Tensor::new([murmur::hash64a(b"apple", 1), 0], device())?;
    let words = ids.hash(8)?.to_vec::<u32>()?;
    assert_eq!(words[..4], [2653853934, 3922826080, 3980780901, 3736755472]);
    assert!(!ids.hash(0)?.to_vec::<u32>()?.contains(&0));
    let pair = [8566208034543834098u64.to_le_bytes(), [0; 8]].concat();
    assert_eq!(ids.ngrams(2)?.to_vec::<u64>()?, [murmur::hash64a(&pair, 0)]);
    assert!(ids.ngrams(0)?.is_empty() && ids.ngrams(3)?.is_empty());
    // The four words are 4, 0, 1 and 2 modulo 5.
    check_all([("hash_embed", column(&[1.0, 2.0, 4.0, 8.0, 16.0]).hash_embed(&ids.narrow(0, 0, 1)?, 8)?, "[[23]]")]);
    Ok(())
}

#[test]
fn sparse_linear_adds_two_weights_per_feature() -> Result<()> {
    let (keys, values) = (Tensor::new([7u64, 99], device())?, Tensor::new([2.0f32, 1e9], device())?);
    let (weight, bias) = (Tensor::iota(16, device())?.cast(DType::F32)?, Tensor::new([0.5f32, 0.0], device())?);
    let slots = [0, 1].map(|seed| murmur::x86_32(&7u64.to_le_bytes(), seed) % 8).iter().sum::<u32>() as f32;
    for (indexing, class_step) in [(SparseIndexing::V1, 1.0), (SparseIndexing::V2, 8.0)] {
        let scores = sequence::sparse_linear(&keys, &values, &Lengths::new([0, 1])?, &weight, &bias, indexing)?;
        assert_eq!(scores.to_vec::<f32>()?, [0.5, 0.0, 2.0 * slots + 0.5, 2.0 * (slots + 2.0 * class_step)]);
    }
    Ok(())
}

#[test]
fn an_lstm_reads_its_gates_in_either_order_and_direction() -> Result<()> {
    // The input gate is open, the forget gate half, the output gate open, and the cell gate is tanh(x).
    let orders = [(GateOrder::Torch, 2, [99.0, 0.0, 0.0, 99.0]), (GateOrder::Thinc, 3, [0.0, 99.0, 99.0, 0.0])];
    for (order, cell_gate, bias) in orders {
        let input = column(&[0, 1, 2, 3].map(|gate| f32::from(gate == cell_gate)));
        let weights = LstmWeights::new(&input, &column(&[0.0; 4]), &column(&bias).squeeze(1)?)?;
        let primed =
            weights.clone().with_initial_state(&Tensor::new([0.0f32], device())?, &Tensor::new([2.0f32], device())?);
        let y = data(ragged(&[99.0, 0.0], &[2]).lstm(&[weights, primed], order));
        // The cells are 1 then 0.5 forwards, and 1 then 1.5 backwards.
        check_all([("lstm", y, "[[0.7616, 0.9051], [0.4621, 0.7616]]")]);
    }
    Ok(())
}

#[test]
fn a_dropout_mask_is_what_dropout_multiplies_by() -> Result<()> {
    let (key, x) = (Key::new(3, device())?, noise(0, &[8, 8]));
    assert!(key.dropout_mask([2, 2], 0.0, DType::F32)?.is_none());
    let mask = key.dropout_mask([8, 8], 0.25, DType::F32)?.expect("the rate isn't 0");
    let factors = mask.to_vec::<f32>()?;
    assert!(factors.contains(&0.0) && factors.iter().all(|&factor| factor == 0.0 || factor == 4.0 / 3.0));
    assert_eq!(x.dropout(0.25, &key)?.to_vec::<f32>()?, (&x * mask)?.to_vec::<f32>()?);
    Ok(())
}

#[test]
fn bad_input_is_named() -> Result<()> {
    let (x, gaps) = (column(&[1.0, 3.0, 10.0]), ragged(&[1.0, 3.0, 10.0], &[2, 0, 1]));
    let (steps, pairs, lengths) = (noise(0, &[2, 2, 1]), noise(0, &[2, 1]), Lengths::new([1, 2])?);
    let cases = [
        (
            Ragged::new(x.clone(), [2, 2]).err(),
            "ragged: argument `lengths`: expected lengths that add up to the 3 rows, got a total of 4",
        ),
        (Ragged::new(x.clone(), [1, 1]).err(), "got a total of 2"),
        (Ragged::new(x.clone(), [4, -1]).err(), "expected no negative length, got -1 for sequence 1"),
        (
            Ragged::from_list(&[&x, &x.t()?]).err(),
            "`sequences[1]`: expected f32 rows of shape [1], like the first, got f32[1, 3]",
        ),
        (Padded::new(steps.clone(), [1, 2], [0, 1]).err(), "expected the longest first, got [1, 2]"),
        (Padded::new(steps.clone(), [2, 1], [1, 1]).err(), "expected each of 0..2 once, got [1, 1]"),
        (
            Padded::new(steps.clone(), [3, 1], [1, 0]).err(),
            "expected shape [at least 3 steps, 2 slots, …], got [2, 2, 1]",
        ),
        (gaps.reduce_max().err(), "reduce_max: argument `lengths`: expected no empty sequence, got 0 for sequence 1"),
        (gaps.reduce_first().err(), "reduce_first: argument `lengths`: expected no empty sequence"),
        (gaps.reduce_last().err(), "reduce_last: argument `lengths`: expected no empty sequence"),
        (
            settled(pairs.backprop_reduce_max(&Tensor::new([[1], [0]], device())?, &lengths)).err(),
            "`which` must lie within each sequence",
        ),
        (x.backprop_seq2col(1).err(), "expected a multiple of 3 columns, got 1"),
        (x.seq2col(usize::MAX).err(), "seq2col: argument `shape`: expected at most 2^40 elements"),
        (
            settled(x.gather_add(&Tensor::new([[0, 3]], device())?)).err(),
            "gather_add: argument `ids`: expected entries in 0..3, got 3",
        ),
        (x.hash_embed(&x.squeeze(1)?, 0).err(), "hash_embed: argument `ids`: expected an integer dtype, got f32"),
        (
            x.window_maxout(1, &steps, &pairs).err(),
            "maxout: argument `weight`: expected f32[outputs, pieces, 3], got f32[2, 2, 1]",
        ),
        (
            gaps.lstm(&[], GateOrder::Thinc).err(),
            "lstm: argument `directions`: expected the weights of one or two, got 0",
        ),
        (sequence::unflatten(&x, [3], 1).err(), "the 3 rows, with gaps of 1, got a total of 5"),
        (sequence::pad(&[&x], 0).err(), "pad: argument `round_to`: expected at least 1, got 0"),
        (sequence::unpad(&steps, [3, 0]).err(), "expected shape [2 sequences, at least 3 steps, …], got [2, 2, 1]"),
    ];
    for (error, expected) in cases {
        let message = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
    Ok(())
}
