//! `jit` on a GPU.

use sinew_autodiff::jit;
use sinew_ops_core::{Key, Lengths, Ragged, Result, Tensor};
use sinew_testkit::{in_own_process, values};

use crate::{gpu, launches, noise, on_gpu, usage};

fn layers(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    (0..4).try_fold(x.clone(), |x, _| x.matmul(weight)?.tanh()?.softmax(-1))
}

#[test]
#[ignore = "needs a GPU"]
fn a_fused_group_is_one_launch_and_a_small_program_three() {
    in_own_process(&[], || {
        let (x, weight) = (noise(0, &[5, 4]), noise(1, &[4, 4]));
        let fused = jit(|x: &Tensor| (x.sin()? * x + x.neg()?.cos()?)?.sum(..));
        assert_eq!([(); 3].map(|()| launches(|| fused(&x))), [1; 3]);
        let program = jit(|x: &Tensor| layers(x, &weight));
        assert_eq!([(); 3].map(|()| launches(|| program(&x))), [12, 3, 3]);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn replays_follow_their_inputs_and_leave_earlier_results_alone() {
    let (weight, lengths) = (noise(9, &[4, 4]), Lengths::new([2, 3]).unwrap());
    // Its results are a view, an upload's doing, an input, and random.
    let function = |(x, key): &(Tensor, Key)| {
        let y = layers(x, &weight)?;
        let pooled = Ragged::new(y.clone(), lengths.clone())?.reduce_sum()?;
        Ok(vec![y.t()?.narrow(0, 1, 2)?, pooled, x.clone(), y.dropout(0.5, key)?])
    };
    let jitted = jit(function);
    let arguments = [0, 1, 2, 3].map(|seed| (noise(seed, &[4, 5]).t().unwrap(), Key::new(seed, gpu()).unwrap()));
    let results = arguments.each_ref().map(|argument| jitted(argument).unwrap());
    for (argument, got) in arguments.iter().zip(results) {
        assert!(got.iter().map(values).eq(function(argument).unwrap().iter().map(values)));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_replay_reports_a_bad_index_once() {
    let (table, weight) = (noise(0, &[3, 4]), noise(1, &[4, 4]));
    let lookup = jit(|ids: &Tensor| layers(&table.take(ids, 0)?, &weight));
    let read = |ids: [i32; 2]| lookup(&on_gpu(ids))?.to_vec::<f32>();
    let want = read([2, 0]).unwrap();
    for _ in 0..2 {
        assert!(read([1, 3]).unwrap_err().to_string().contains("got 3 at position 1"));
        assert_eq!(read([2, 0]).unwrap(), want);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_frees_its_memory_with_its_function() {
    in_own_process(&[], || {
        let (x, weight) = (noise(0, &[5, 4]), noise(1, &[4, 4]));
        let (before, program) = (usage().live_bytes, jit(|x: &Tensor| layers(x, &weight)));
        (0..3).for_each(|_| drop(program(&x).unwrap()));
        assert!(usage().live_bytes > before);
        drop(program);
        assert_eq!(usage().live_bytes, before);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn graphs_for_ever_new_shapes_take_bounded_memory() {
    in_own_process(&[], || {
        let (all, weight) = (noise(0, &[200, 4]), noise(1, &[4, 4]));
        // The lengths fall, so each graph is smaller than the one that it pushes out of the cache.
        let (before, program) = (usage().live_bytes, jit(|x: &Tensor| layers(&x.sum(0)?.unsqueeze(0)?, &weight)));
        let live_after = |lengths: &mut dyn Iterator<Item = usize>| {
            lengths.for_each(|length| (0..2).for_each(|_| drop(program(&all.narrow(0, 0, length).unwrap()).unwrap())));
            usage().live_bytes
        };
        let full = live_after(&mut (71..=140).rev());
        assert!(full > before && live_after(&mut (1..=70).rev()) <= full);
        drop(program);
        assert_eq!(usage().live_bytes, before);
    });
}
