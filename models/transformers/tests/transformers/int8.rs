use std::fs;

use sinew_transformers::Weights;
use sinew_transformers::registry::prelude::*;

use crate::{fixture, load};

#[test]
fn each_architecture_of_texts_converts_its_blocks_and_stays_near_its_floats() -> Result<()> {
    let folders = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    let of_texts: Vec<_> =
        folders.filter(|path| path.is_dir() && !path.join("preprocessor_config.json").exists()).collect();
    assert!(of_texts.len() > 5);
    for folder in of_texts {
        let float = load(&folder)?;
        let mut int8 = float.clone();
        Weights::Int8.convert(&mut int8.model)?;
        assert!(int8.model.state().iter().any(|weight| weight.dtype() == DType::I8));

        let [want, got] = [&float, &int8].map(|model| model.predict(["the cat sat"]).unwrap().remove(0).values);
        let size = want.iter().fold(1.0, |size: f32, value| size.max(value.abs()));
        let error = want.iter().zip(&got).fold(0.0, |error: f32, (want, got)| error.max((want - got).abs())) / size;
        assert!(error > 0.0 && error < 0.1, "{}: {error}", folder.display());
        assert_eq!(int8.predict(["a dog", "the cat sat"])?[1].values, got, "{}", folder.display());
    }
    Ok(())
}
