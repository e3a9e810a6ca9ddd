//! Prints what a service costs in processor time and in memory, on Linux.
//!
//! `cargo run --release -p sinew-registry --example footprint`

use std::thread::sleep;
use std::time::{Duration, Instant};

use sinew_registry::layers::{chain, clone, conv2d, relu, softmax};
use sinew_registry::ops_cpu::{release_buffers, threads, with_threads};
use sinew_registry::prelude::*;
use sinew_testkit::{resident_bytes, resident_peak};

/// 499 MB of weights.
const LARGE_MODEL: &str = r#"[model]
@layers = "clone.v1"
n = 53
orig = {"@layers": "Linear.v1", "nO": 1534, "nI": 1534}"#;

fn main() -> Result<()> {
    for (width, rate) in [(256, 900), (256, 4000), (1024, 900)] {
        println!("An MLP of width {width}, {rate} single rows a second");
        for limit in [1, threads()] {
            let share = with_threads(limit, || share_of_a_core(width, rate))?;
            println!("  {:32}{:6.1} % of a core", format!("threads: {limit}"), 100.0 * share);
        }
    }
    one_large_batch()?;
    release_buffers();
    large_model()
}

fn share_of_a_core(width: usize, rate: u32) -> Result<f64> {
    let x = Tensor::ones([1, 784], DType::F32, cpu())?;
    let mut model = chain((relu(width), relu(width), softmax(10)));
    model.initialize(Init::new().input(&x))?;
    let (start, before) = (Instant::now(), cpu_seconds());
    for request in 1..=3 * rate {
        model.predict::<Tensor>(&x)?;
        sleep((Duration::from_secs(1) * request / rate).saturating_sub(start.elapsed()));
    }
    Ok((cpu_seconds() - before) / start.elapsed().as_secs_f64())
}

fn one_large_batch() -> Result<()> {
    println!("A convolutional network");
    let images = |count| Tensor::ones([count, 3, 112, 112], DType::F32, cpu());
    let mut model = clone(conv2d(32, 3).padding(1), 4);
    model.initialize(Init::new().input(images(1)?))?;
    let serve = |requests, count| (0..requests).try_for_each(|_| model.predict::<Tensor>(images(count)?).map(drop));
    serve(10, 1)?;
    print_memory("after single images", resident_bytes());
    serve(1, 128)?;
    print_memory("after a batch of 128", resident_bytes());
    serve(300, 1)?;
    print_memory("after 300 single images", resident_bytes());
    Ok(())
}

fn large_model() -> Result<()> {
    println!("A model of 499 MB (476 MiB)");
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let (registry, config) = (Registry::new(), LARGE_MODEL.parse::<Config>()?);
    let mut saved = SavedModel::new(config.clone(), registry.build(&config, "model")?);
    saved.model.initialize(Init::new())?;
    print_peak("saving adds", || saved.save(&folder, &registry))?;
    drop(saved);
    sleep(Duration::from_secs(1));
    print_memory("a second after it is dropped", resident_bytes());

    let (loaded, time) = print_peak("loading adds", || {
        let start = Instant::now();
        Ok((SavedModel::load(&folder, &registry, cpu())?, start.elapsed()))
    })?;
    println!("  {:32}{:6.1} ms", "loading takes", time.as_secs_f64() * 1e3);
    let x = Tensor::ones([1, 1534], DType::F32, cpu())?;
    print_peak("three predictions add", || (0..3).try_for_each(|_| loaded.model.predict::<Tensor>(&x).map(drop)))?;
    print_memory("after them", resident_bytes());
    print_peak("saving it again adds", || loaded.save(&folder, &registry))
}

fn print_peak<T>(label: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut outcome = None;
    print_memory(label, resident_peak(|| outcome = Some(work())));
    outcome.expect("the work has run")
}

fn print_memory(label: &str, bytes: Option<isize>) {
    println!("  {label:32}{:6.0} MiB", bytes.map_or(f64::NAN, |bytes| bytes as f64 / f64::from(1 << 20)));
}

/// Of all threads, in the program and in the kernel.
#[cfg(unix)]
fn cpu_seconds() -> f64 {
    // SAFETY: the struct holds only numbers, and the call only writes it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

#[cfg(not(unix))]
fn cpu_seconds() -> f64 {
    f64::NAN
}
