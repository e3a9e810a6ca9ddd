//! The JSON in models' folders, which serde parses and sinew checks.

use serde::Deserialize;
use sinew_data::table::{self, Columns};
use sinew_data::{Classes, ReadOptions, Source};
use sinew_registry::prelude::*;
use sinew_timm::Picture;

use super::{REGISTRY, Target, pick};
use crate::card::Card;
use crate::scratch;
use crate::seeds::{Seeds, file, picking};

pub(super) const JSON: Target = Target { name: "json", seeds, run };

const CARD: &str = r#"{"architecture": "resnet18", "num_classes": 2, "global_pool": "avg", "model_args": {"drop_rate": 0},
"label_names": ["a", "b"], "label_descriptions": {"a": "ant"}, "pretrained_cfg": {"input_size": [3, 4, 6],
"interpolation": "bilinear", "crop_pct": 0.9, "crop_mode": "center", "mean": [0, 0, 0], "std": [1, 1, 1]}}"#;

fn run(input: &[u8]) -> Result<()> {
    match pick(input, 2) {
        (0, bytes) => card(bytes),
        (_, bytes) => meta(bytes),
    }
}

fn card(bytes: &[u8]) -> Result<()> {
    let Card { preprocessing, .. } = Card::read(&scratch("config.json", bytes))?;
    let [height, width] = preprocessing.size();
    if height * width < 1000 {
        assert_eq!(preprocessing.crop(&Picture::from_rgb(vec![9; 3 * 3 * 7], [3, 7])?).len(), 3 * height * width);
    }
    Ok(())
}

fn meta(bytes: &[u8]) -> Result<()> {
    static OTHERS: std::sync::Once = std::sync::Once::new();
    OTHERS.call_once(|| {
        for name in ["config.cfg", "model.safetensors"] {
            scratch(name, &file(&format!("registry/tests/fixtures/saved-v1/{name}")));
        }
        scratch("rows.csv", b"grams,kind,age\n1,cat,2\n");
        scratch("bare.csv", b"1,2\n");
    });
    let path = scratch("meta.json", bytes);
    let saved = REGISTRY.with(|registry| SavedModel::load(path.parent().unwrap(), registry, cpu()))?;
    let columns = Columns::deserialize(&saved.preprocessing["columns"]).map_err(Error::invalid)?;
    if columns.fits(2) {
        let classes = Classes::new(saved.labels);
        for (name, needs_label) in [("rows.csv", true), ("bare.csv", false)] {
            let source = Source::open(path.with_file_name(name), ReadOptions::default())?;
            table::read(source, &columns, table::Target::Class(&classes), needs_label)?.read_all()?;
        }
    }
    Ok(())
}

fn seeds() -> Seeds {
    vec![picking(0, CARD.as_bytes()), picking(1, &file("apps/cli/tests/fixtures/pets-v1/meta.json"))]
}
