//! Training on GPUs.

use sinew_layers::{Init, Model, batch_norm, chain, relu, softmax, with_array};
use sinew_ops_core::{Device, Tensor};
use sinew_ops_cpu::cpu;
use sinew_ops_cuda::toolkit::{Grid, Source};
use sinew_ops_cuda::{Cuda, cuda, launch};
use sinew_testkit::{device, in_own_process};
use sinew_train::{CategoricalCrossentropy, Checkpoint, Dataset, Event, Optimizer, Ranks, Trainer};

use crate::samples::{distance, grid, initialized, sequences};
use crate::threads::job;

/// The reads that it takes to get a loss: the number, and the record of any bad values that kernels met.
const LOSS: usize = 2;

fn on(device: Device, mut model: Model) -> Model {
    model.to_device(device).unwrap();
    model
}

fn classifier() -> Model {
    initialized(chain((relu(4).inputs(3).dropout(0.2), softmax(3).inputs(4))), Init::new())
}

/// Trains for an epoch, and gives the reads from the model's GPU between each step and the next.
fn reads(trainer: Trainer, model: &mut Model, data: &dyn Dataset) -> Vec<usize> {
    let (gpu, mut counts) = (Cuda::of(model.device()), Vec::new());
    let observe = |event| {
        counts.extend(gpu.filter(|_| matches!(event, Event::Step { .. })).map(|gpu| gpu.usage().downloads));
        Ok(())
    };
    trainer.with_epochs(1).with_batch_size(5).fit_with(model, data, None, observe).unwrap();
    counts.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

#[test]
#[ignore = "needs two GPUs, which the simulator has"]
fn simulated_ranks_on_gpus_train_as_ranks_on_the_cpu_do() {
    in_own_process(&[], || {
        let train = |ranks: Ranks, device| {
            ranks.use_nccl(device).unwrap();
            let mut model = on(device, initialized(chain((batch_norm(3), softmax(3).inputs(3))), Init::new()));
            let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::sgd(0.1)).with_ranks(ranks);
            let reads = reads(trainer, &mut model, &grid(13));
            (on(cpu(), model), reads)
        };
        let on_cpu = job(2, |ranks| train(ranks, cpu()));
        assert!(distance(&on_cpu[0].0, &on_cpu[1].0) == 0.0);
        let on_gpus = job(2, |ranks| train(ranks.clone(), cuda(ranks.rank()).unwrap()));
        assert!(distance(&on_gpus[0].0, &on_cpu[0].0) < 1e-5 && distance(&on_gpus[0].0, &on_gpus[1].0) == 0.0);
        // Only the losses are read, and rank 1 has no share of the last batch.
        assert_eq!([&on_gpus[0].1, &on_gpus[1].1], [&[LOSS, LOSS], &[LOSS, 0]]);

        for error in job(2, |ranks| ranks.use_nccl([device(), cpu()][ranks.rank()]).unwrap_err()) {
            assert_eq!(error.to_string(), "the ranks disagree: only 1 of the 2 are on a GPU");
        }
    });
}

#[test]
#[ignore = "needs the simulator"]
fn simulated_failure_of_a_gpu_ends_the_job() {
    static SOURCE: Source = Source::new("fail.cu", "__global__ void fail() { __trap(); }");
    in_own_process(&[], || {
        let errors = job(2, |ranks| {
            let device = cuda(ranks.rank()).unwrap();
            ranks.use_nccl(device).unwrap();
            if ranks.rank() == 1 {
                let kernel = Cuda::of(device).unwrap().kernel(&SOURCE, "fail").unwrap();
                // SAFETY: the kernel touches no memory.
                unsafe { launch!(kernel, Grid::for_each(1)) }.unwrap();
            }
            ranks.together(|| Ok(())).unwrap_err().to_string()
        });
        assert!(errors[0].starts_with("aborted: CUDA failed while waiting for the card"), "{errors:?}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_step_reads_only_its_loss() {
    in_own_process(&[], || {
        let upload = |x: &Tensor| x.to_device(device()).unwrap();
        let (rows, lists) = (grid(15), sequences());
        let smooth = CategoricalCrossentropy::new().with_label_smoothing(0.1);
        let cases: [(_, _, _, &dyn Dataset); 4] = [
            ("on the host", CategoricalCrossentropy::new(), classifier(), &rows),
            ("uploaded", CategoricalCrossentropy::new(), classifier(), &(upload(&rows.0), upload(&rows.1))),
            ("smoothed", smooth, classifier(), &rows),
            ("sequences", CategoricalCrossentropy::over_sequences(), with_array(classifier()), &lists),
        ];
        for (name, loss, model, data) in cases {
            assert_eq!(
                reads(Trainer::new(loss, Optimizer::adam(0.1)), &mut on(device(), model), data),
                [LOSS, LOSS],
                "{name}"
            );
        }
    });
}

#[test]
fn a_run_resumes_on_the_device_that_it_is_given() {
    let folder = tempfile::tempdir().unwrap();
    let train = |name: &str, epochs, device| {
        let checkpoint = Checkpoint::new(folder.path().join(name)).with_resume(true);
        let trainer = Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.1)).with_checkpoint(checkpoint);
        let mut model = on(device, classifier());
        // No class has a third of these. Its first gradient would be rounding error alone, which Adam magnifies.
        trainer.with_epochs(epochs).fit(&mut model, &grid(16), None).unwrap();
        assert!(model.parameters().iter().all(|weights| weights.device() == device));
        on(cpu(), model)
    };
    let whole = train("whole", 3, device());
    for (name, first, tolerance) in [("same", device(), 0.0), ("moved", cpu(), 1e-4)] {
        train(name, 1, first);
        let gap = distance(&train(name, 3, device()), &whole);
        assert!(gap <= tolerance, "{name}: {gap}");
    }
}
