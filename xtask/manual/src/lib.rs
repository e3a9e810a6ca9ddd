//! Runs the examples of the README and the manual as tests. A published crate can't: the pages are outside its package.

#[cfg(test)]
mod name_maps;

macro_rules! pages {
    ($($(#[$condition:meta])? $name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            $(#[$condition])?
            #[doc = include_str!(concat!("../../../", $path))]
            mod $name {}
        )*

        #[cfg(test)]
        const PAGES: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
    adding_a_layer: "docs/adding-a-layer.md",
    adding_an_op: "docs/adding-an-op.md",
    attention: "docs/attention.md",
    configs: "docs/configs.md",
    convolution: "docs/convolution.md",
    cuda: "docs/cuda.md",
    #[cfg(feature = "mpi")]
    distributed: "docs/distributed.md",
    fine_tuning: "docs/fine-tuning.md",
    generation: "docs/generation.md",
    getting_started: "docs/getting-started.md",
    half_precision: "docs/half-precision.md",
    hub: "docs/hub.md",
    layers: "docs/layers.md",
    lora: "docs/lora.md",
    losses: "docs/losses.md",
    onnx: "docs/onnx.md",
    pipelines: "docs/pipelines.md",
    pretrained: "docs/pretrained.md",
    quantization: "docs/quantization.md",
    scores: "docs/scores.md",
    sequences: "docs/sequences.md",
    spacy: "docs/spacy.md",
    speech: "docs/speech.md",
    tables: "docs/tables.md",
    training: "docs/training.md",
    transformers: "docs/transformers.md",
    transforms: "docs/transforms.md",
    vision: "docs/vision.md",
}

#[test]
fn every_page_with_rust_is_listed() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap() {
        let entry = entry.unwrap();
        let page = format!("docs/{}", entry.file_name().display());
        let has_rust = page.ends_with(".md") && std::fs::read_to_string(entry.path()).unwrap().contains("```rust");
        assert!(!has_rust || PAGES.contains(&page.as_str()), "add {page} to xtask/manual/src/lib.rs");
    }
}
