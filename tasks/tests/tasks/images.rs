//! Flips, crops, and images that stay on disk.

use std::fs;
use std::path::Path;

use sinew_tasks::data::images::{Augmentation, Picture, Preprocessing};
use sinew_tasks::registry::ops_cpu::with_threads;
use sinew_tasks::registry::train::Event;
use sinew_tasks::{Destination, ReadOptions, Result, Settings, Source, Training};

use crate::fixture;

/// Red rises from left to right, and green from top to bottom.
fn ramps() -> Result<Picture> {
    Picture::from_rgb((0..60 * 80).flat_map(|at| [(at % 80 * 3) as u8, (at / 80 * 4) as u8, 0]).collect(), [60, 80])
}

#[test]
fn half_of_the_images_are_mirrored() -> Result<()> {
    let (picture, preprocessing) = (ramps()?, Preprocessing::for_size([4, 6])?);
    let plain = preprocessing.crop(&picture);
    let mirrored: Vec<u8> = plain.chunks(18).flat_map(|row| row.chunks(3).rev().flatten().copied()).collect();
    let crops: Vec<_> =
        (0..100).map(|seed| Augmentation::default().with_flips(true).apply(&picture, &preprocessing, seed)).collect();
    assert!(crops.iter().all(|crop| *crop == plain || *crop == mirrored));
    assert!((35..=65).contains(&crops.iter().filter(|crop| **crop == mirrored).count()));
    Ok(())
}

#[test]
fn crops_come_from_all_over_and_keep_their_share() -> Result<()> {
    let (picture, preprocessing) = (ramps()?, Preprocessing::for_size([16, 16])?);
    let augmentation = Augmentation::default().with_crops(0.25)?;
    let mut lefts = Vec::new();
    for seed in 0..60 {
        let crop = augmentation.apply(&picture, &preprocessing, seed);
        let last = &crop[crop.len() - 3..];
        let [width, height] =
            [f64::from(last[0] - crop[0]) / 3.0, f64::from(last[1] - crop[1]) / 4.0].map(|side| side * 16.0 / 15.0);
        assert!(width * height > 0.23 * 45.0 * 60.0, "{width} x {height}");
        assert!((0.7..1.43).contains(&(width / height)), "{width} x {height}");
        lefts.push(crop[0] / 3);
    }
    assert!(lefts.iter().min() < Some(&4) && lefts.iter().max() > Some(&30), "{lefts:?}");
    Ok(())
}

/// The config `colours`, on pictures that a flip or a crop changes.
fn settings(overrides: &str) -> Settings {
    crate::settings("colours", &format!("data.train={} {overrides}", fixture("ramps").display()))
}

/// The bytes of the model.
fn train(folder: &Path, overrides: &str) -> Result<Vec<u8>> {
    let training = Training::new(settings(overrides), Destination::new(folder).with_resume(true))?;
    training.fit()?;
    Ok(fs::read(folder.join("model.safetensors")).unwrap())
}

#[test]
fn a_run_with_crops_is_the_same_on_any_threads_and_when_resumed() -> Result<()> {
    const RUN: &str = "data.flip=true data.crop=0.3 data.hold_out_every=null";
    let folder = tempfile::tempdir().unwrap();
    let [whole, parts, plain] = ["whole", "parts", "plain"].map(|name| folder.path().join(name));
    let expected = with_threads(1, || train(&whole, &format!("{RUN} training.epochs=4")))?;
    train(&parts, &format!("{RUN} training.epochs=2"))?;
    assert!(with_threads(3, || train(&parts, &format!("{RUN} training.epochs=4")))? == expected);
    assert!(train(&plain, "data.hold_out_every=null training.epochs=4")? != expected);
    Ok(())
}

#[test]
fn held_out_images_are_never_changed() -> Result<()> {
    let photos = fixture("ramps");
    let overrides = format!("data.crop=0.1 data.flip=true data.dev={} optimizer.learn_rate=0", photos.display());
    let trained = Training::new(settings(&overrides), None)?.fit()?;
    assert!(trained.history.iter().all(|epoch| epoch.dev == trained.history[0].dev));
    assert_eq!(trained.score, Some(trained.pipeline.evaluate(Source::open(photos, ReadOptions::default())?)?));
    Ok(())
}

#[test]
fn images_beyond_the_cache_are_read_when_they_are_needed() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [cached, read] = ["cached", "read"].map(|name| folder.path().join(name));
    assert!(train(&cached, "data.flip=true")? == train(&read, "data.flip=true data.cache_mib=0")?);

    let photos = folder.path().join("photos");
    for name in ["red/0.png", "red/1.png", "blue/0.png", "blue/1.png"] {
        fs::create_dir_all(photos.join(name).parent().unwrap()).unwrap();
        fs::copy(fixture("ramps").join(name), photos.join(name)).unwrap();
    }
    let overrides = format!("data.train={} data.cache_mib=0 data.hold_out_every=null", photos.display());
    let replace = |event| {
        if let Event::Epoch { .. } = event {
            fs::copy(photos.join("blue/0.png"), photos.join("red/1.png")).unwrap();
        }
        Ok(())
    };
    let refusal = Training::new(settings(&overrides), None)?.fit_with(replace).unwrap_err();
    assert!(refusal.to_string().ends_with("1.png: this has changed since the run began"), "{refusal}");
    Ok(())
}
