//! Folders of images, and pretrained models.

use std::fs::{self, File};

use image::RgbImage;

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
    assert_eq!(desk.run("eval model photos"), "accuracy 100.00% (20 of 20 images)\n");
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
