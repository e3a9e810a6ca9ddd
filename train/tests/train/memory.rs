//! Memory over a long run.

use sinew_layers::{Init, chain, relu, softmax};
use sinew_ops_core::{DType, Key};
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
