use std::fs;
use std::path::Path;

use sinew_transformers::registry::prelude::*;
use sinew_transformers::{TextModel, Weights};

use crate::{assert_close, fixture, load};

fn in_int8(float: &TextModel) -> Result<TextModel> {
    let mut int8 = float.clone();
    Weights::Int8.convert(&mut int8.model).map(|()| int8)
}

#[test]
fn each_architecture_of_texts_converts_its_blocks_and_stays_near_its_floats() -> Result<()> {
    let folders = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    let of_texts: Vec<_> =
        folders.filter(|path| path.is_dir() && !path.join("preprocessor_config.json").exists()).collect();
    assert!(of_texts.len() > 5);
    for folder in of_texts {
        let float = load(&folder)?;
        assert!(in_int8(&float)?.model.state().iter().any(|weight| weight.dtype() == DType::I8));
        assert_stays_near(&float, "the cat sat", &folder)?;
    }
    Ok(())
}

#[test]
fn a_text_that_is_long_enough_for_attention_in_int16_stays_near_too() -> Result<()> {
    let folder = fixture("mpnet-sentence");
    let float = load(&folder)?;
    let text = "the cat sat ".repeat(25);
    assert!(float.tokenize(text.as_str())?.ids.len() > 64);
    assert_stays_near(&float, &text, &folder)
}

#[test]
fn the_first_version_of_an_encoders_folder_loads() -> Result<()> {
    let saved = load(fixture("../quantized-v1/encoder-int8"))?;
    let converted = in_int8(&load(fixture("bert-sentence"))?)?;
    assert_close(&saved.predict(["the cat sat"])?[0].values, &converted.predict(["the cat sat"])?[0].values);
    Ok(())
}

/// In int8, the answer for `text` changes a little, and is the same in any batch.
fn assert_stays_near(float: &TextModel, text: &str, folder: &Path) -> Result<()> {
    let int8 = in_int8(float)?;
    let [want, got] = [float, &int8].map(|model| model.predict([text]).unwrap().remove(0).values);
    let size = want.iter().fold(1.0, |size: f32, value| size.max(value.abs()));
    let error = want.iter().zip(&got).fold(0.0, |error: f32, (want, got)| error.max((want - got).abs())) / size;
    assert!(error > 0.0 && error < 0.1, "{}: {error}", folder.display());
    assert_eq!(int8.predict(["a dog", text])?[1].values, got, "{}", folder.display());
    Ok(())
}
