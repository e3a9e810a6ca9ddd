//! Folders of images, and pretrained models.

use std::fs::{self, File};

use image::RgbImage;
use sinew_registry::prelude::*;
use sinew_tasks::data::images::Picture;
use sinew_tasks::{Environment, Hub, Pipeline};
use sinew_timm::Pretrained;

use crate::{Desk, succeeded};

const CONFIG: &str = "[data]\ntrain = \"photos\"\nshape = [3, 6, 6]\n
[training]\nepochs = 6\nbatch_size = 4\n
[optimizer]\n@optimizers = \"Adam.v1\"\nlearn_rate = 0.05\n
[model]\n@layers = \"chain.v1\"\n
[model.*.conv]\n@layers = \"Conv2d.v1\"\nnO = 4\nkernel_size = [3, 1]\n
[model.*.pool]\n@layers = \"adaptive_avg_pool2d.v1\"\n
[model.*.rows]\n@layers = \"flatten.v1\"\n
[model.*.output]\n@layers = \"Softmax.v2\"\n";

/// A desk with `colours.cfg`, and ten pictures of each of two colours in `photos`.
fn colours() -> Desk {
    let desk = Desk::new();
    desk.write("colours.cfg", CONFIG);
    for (class, channel) in [("red", 0), ("deep blue/more", 2)] {
        fs::create_dir_all(desk.path(&format!("photos/{class}"))).unwrap();
        for nth in 0..10 {
            let pixel = |x, y| [0, 1, 2].map(|c| if c == channel { 200 } else { (5 * x + 3 * y + nth) as u8 }).into();
            let name = format!("photos/{class}/{nth}.{}", ["png", "JPG"][nth as usize % 2]);
            RgbImage::from_fn(7 + nth, 12 - nth / 2, pixel).save(desk.path(&name)).unwrap();
        }
    }
    desk
}

#[test]
fn a_folder_of_images_trains_a_model_that_stands_alone() {
    let desk = colours();
    for litter in ["red/broken.png", "red/notes.txt", "red/._0.png", "Thumbs.db"] {
        desk.write(&format!("photos/{litter}"), "no image");
    }
    let output = desk.command("train colours.cfg --output model").output().unwrap();
    let notes = String::from_utf8_lossy(&output.stderr).into_owned();
    succeeded(output);
    for words in
        ["broken.png: this is not a PNG or JPEG image", "skipped 1 files", "16 examples, with 4 held out: 2 classes"]
    {
        assert!(notes.contains(words), "{notes}");
    }

    let line = desk.json("predict model photos/red/1.JPG").remove(0);
    assert_eq!((&line["top"][0]["index"], &line["top"][0]["label"]), (&1.into(), &"red".into()));
    assert_eq!((&line["top"][1]["label"], line["logits"].as_array().unwrap().len()), (&"deep blue".into(), 2));
    let piped =
        desk.command("predict model -").stdin(File::open(desk.path("photos/red/0.png")).unwrap()).output().unwrap();
    assert!(succeeded(piped).lines().nth(1).unwrap().ends_with("%  red"));

    // The broken image and the missing one cost the other ten nothing.
    let output = desk.command("predict model nothing.png photos/red --json").output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stdout).unwrap().lines().count()), (Some(1), 10));
    assert!(String::from_utf8(output.stderr).unwrap().contains("2 of 12 inputs failed"));
}

#[test]
fn a_score_counts_every_image() {
    let desk = colours();
    desk.run("train colours.cfg --output model");
    assert!(desk.run("eval model photos").starts_with("accuracy 100.00% (20 of 20 images)\n"));
    for name in ["red/a.png", "red/b.jpg", "deep blue/c.png", "red/d.webp"] {
        desk.write(&format!("photos/{name}"), "no image");
    }
    let output = desk.command("eval model photos --json").output().unwrap();
    assert!(output.status.code() == Some(1) && output.stdout.is_empty());
    assert!(String::from_utf8(output.stderr).unwrap().contains("photos: 4 of 24 files cannot be scored"));
    assert!(desk.error("train colours.cfg --set data.dev=photos").contains("error: photos/deep blue/c.png: "));
    desk.write("photos/green/0.png", "no image");
    assert!(desk.error("train colours.cfg").contains("no image in \"green\" can be read"));
}

#[test]
fn loose_images_calibrate_a_model() {
    let desk = colours();
    desk.run("train colours.cfg --output f32");
    fs::rename(desk.path("photos/red/0.png"), desk.path("photos/0.png")).unwrap();
    let report = desk.json("quantize f32 --calibrate photos --output int8 --samples 6").remove(0);
    assert!(report["held_out"] == true && report["same_top_class"] == 6, "{report}");
    assert_eq!(desk.json("predict int8 photos/0.png")[0]["label"], "red");

    desk.write("broken/0.png", "no image");
    assert!(desk.error("quantize f32 --calibrate broken --output out").contains("no examples to calibrate on"));
}

#[test]
fn mistakes_with_images_are_named() {
    let desk = colours();
    desk.write("empty/.hidden", "");
    desk.write("vit/config.json", r#"{"architecture": "vit_tiny_patch16_224"}"#);
    let cases = [
        (
            "train colours.cfg --set data.train=photos/red",
            "0.png: expected each image in a subfolder that names its class",
        ),
        ("train colours.cfg --set data.train=empty", "empty: there is no PNG or JPEG image in this folder"),
        ("train colours.cfg --set data.dev=colours.cfg", "the model takes images: expected a folder"),
        ("train colours.cfg --set data.shape=[1,6,6]", "expected [3, height, width] for a folder of images"),
        ("train colours.cfg --set model.*.conv.kernel_size=[1,2,3]", "a whole number, or two for height and width"),
        ("predict vit photos", "unsupported architecture \"vit_tiny_patch16_224\""),
    ];
    for (line, words) in cases {
        let message = desk.error(line);
        assert!(message.contains(words), "{line}: {message}");
    }
}

#[test]
fn offline_a_model_must_be_in_the_cache() {
    let desk = colours();
    for line in ["predict hf:timm/resnet18.a1_in1k photos", "train examples/finetune.cfg --set data.train=photos"] {
        let output = desk.command(line).env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", "cache").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(message, "error: hf:timm/resnet18.a1_in1k: it is not in cache, and HF_HUB_OFFLINE is set\n");
    }
}

/// Adds the folder `private-resnet`: an untrained ResNet-18 of three classes, as timm saves it.
fn add_resnet(desk: &Desk) -> Result<()> {
    let card = r#"{"architecture": "resnet18", "num_classes": 3, "input_size": [3, 16, 16]}"#;
    desk.write("private-resnet/config.json", card);
    let mut model = layers::chain((layers::ResNet::with_depth(18)?.features().inline(), layers::linear(3).named("fc")));
    model.initialize(Init::new().input(Tensor::ones([1, 3, 16, 16], DType::F32, cpu())?))?;
    let rename = |(path, tensor): (String, &Tensor)| {
        let (layer, name) = path.rsplit_once('.').unwrap();
        let name = match name {
            "b" => "bias",
            "mean" => "running_mean",
            "variance" => "running_var",
            _ => "weight",
        };
        (format!("{layer}.{name}"), tensor.clone())
    };
    let tensors = model.named_parameters().map(rename).collect();
    sinew_registry::files::save_safetensors(desk.path("private-resnet/model.safetensors"), &tensors)
}

#[test]
fn nothing_that_training_writes_names_the_pretrained_source() -> Result<()> {
    let desk = colours();
    add_resnet(&desk)?;
    let train = |source: &str, epochs: usize| {
        format!(
            "train examples/finetune.cfg --set data.train=photos --set model.*.features.source={source} \
             --set training.epochs={epochs} --output model --resume"
        )
    };
    desk.run(&train("private-resnet", 1));
    // Whatever is not a tensor comes first in its file.
    for name in ["checkpoint.safetensors", "model.safetensors", "config.cfg", "meta.json"] {
        let bytes = desk.read(&format!("model/{name}"));
        assert!(!String::from_utf8_lossy(&bytes[..bytes.len().min(1 << 20)]).contains("private-resnet"), "{name}");
    }
    desk.run(&train("private-resnet", 2));
    fs::rename(desk.path("private-resnet"), desk.path("other")).unwrap();
    assert!(desk.error(&train("other", 3)).contains("cannot resume: `model.*.features.source` is"));
    Ok(())
}

#[test]
fn a_head_that_a_program_replaced_and_trained_runs_in_the_command() -> Result<()> {
    let desk = colours();
    add_resnet(&desk)?;
    let mut resnet = Pretrained::load(desk.path("private-resnet"), &Hub::from_env(), cpu())?;
    let files = ["photos/red/0.png", "photos/deep blue/more/0.png"];
    let x = resnet.preprocessing.apply(&files.map(|file| Picture::open(desk.path(file)).unwrap()), cpu())?;
    resnet.labels = vec!["red".into(), "blue".into()];
    resnet.model.at_mut("features")?.freeze();
    resnet.model.replace("head", layers::chain((layers::dropout(0.1), layers::softmax(2))))?;
    resnet.model.initialize(Init::new().input(&x))?;
    let data = (x, Tensor::new([0, 1], cpu())?);
    Trainer::new(CategoricalCrossentropy::new(), Optimizer::adam(0.001)).fit(&mut resnet.model, &data, None)?;
    let want = resnet.model.predict::<Tensor>(&data.0)?.to_vec::<f32>()?[0];
    Pipeline::from_timm(resnet, &Environment::new())?.save(desk.path("model"))?;

    let line = desk.json("predict model photos/red/0.png").remove(0);
    assert_eq!(line["label"], "red");
    assert!((line["probability"].as_f64().unwrap() - f64::from(want)).abs() < 1e-4, "{line}, {want}");
    Ok(())
}
