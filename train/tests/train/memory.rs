//! Memory over a long run.

use sinew_layers::{Init, Model, chain, clone, recompute, relu, softmax};
use sinew_ops_core::{DType, Key, Tensor};
use sinew_ops_cpu::cpu;
use sinew_testkit::{CountingAllocator, in_own_process};
use sinew_train::{CategoricalCrossentropy, Event, Optimizer, Trainer};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// In kilobytes, where the system tells.
fn resident_size() -> Option<isize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?.split_whitespace().next()?.parse().ok()
}

#[test]
fn ten_thousand_steps_leave_memory_level() {
    in_own_process(&[], || {
        // An epoch has 1,000 steps, of which the last is short.
        let x = Key::new(0, cpu()).unwrap().normal([7997, 8], DType::F32).unwrap();
        let mut model = chain((relu(16).dropout(0.1), softmax(8)));
        model.initialize(Init::new().input(&x)).unwrap();
        let mut trainer =
            Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.01)).with_batch_size(8).with_epochs(11);
        let mut levels = Vec::with_capacity(11);
        let observe = |event| {
            if let Event::Step { seen: 7997, .. } = event {
                levels.push((CountingAllocator::live_bytes(), resident_size().unwrap_or(0)));
            }
            Ok(())
        };
        trainer.fit_with(&mut model, &(x.clone(), x.argmax(1).unwrap()), None, observe).unwrap();
        // The first epoch's end adds the best model so far, and each adds a line of history.
        let ((live, resident), (last_live, last_resident)) = (levels[1], levels[10]);
        assert!(last_live - live < 5000 && last_resident - resident < 256, "{levels:?}");
    });
}

/// The most bytes that a step of a deep model on a large batch has in use at once.
fn peak_of_a_step(wrap: fn(Model) -> Model, micro_batch_size: Option<usize>) -> isize {
    let x = Tensor::ones([2048, 16], DType::F32, cpu()).unwrap();
    let block = clone(relu(16), 7);
    let mut model = chain((clone(wrap(block), 8), softmax(2)));
    model.initialize(Init::new().input(x.slice(0, ..1).unwrap())).unwrap();
    let data = (x.clone(), x.argmax(1).unwrap());
    let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::momentum(0.1, 0.9)).with_epochs(1);
    let mut trainer = trainer.with_batch_size(2048).with_micro_batch_size(micro_batch_size);
    CountingAllocator::peak_bytes(|| drop(trainer.fit(&mut model, &data, None).unwrap()))
}

#[test]
fn recomputing_and_micro_batches_save_memory() {
    in_own_process(&[], || {
        // Buffers that an earlier run left in the pool are not counted, so the largest run comes last.
        let recomputed = peak_of_a_step(recompute, None);
        let in_parts = peak_of_a_step(|block| block, Some(512));
        let plain = peak_of_a_step(|block| block, None);
        assert!(2 * recomputed < plain && 3 * in_parts < 2 * plain, "{recomputed}, {in_parts} and {plain}");
    });
}
