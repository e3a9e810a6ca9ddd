//! `@losses`.

use sinew_train::{CategoricalCrossentropy, CosineDistance, L2Distance, Loss, MissingValue};

use crate::{Argument, Registered, Registry, Result, Slot, register};

impl Registered for Loss {
    const TABLE: &'static str = "losses";
    const DESCRIPTION: &'static str = "a loss";
}

impl Argument for MissingValue {
    fn expected() -> String {
        "an id, a name".into()
    }

    fn read(slot: &Slot) -> Result<Self> {
        let name = || slot.value().as_str().map(|name| Self::Name(name.to_owned()));
        slot.value().as_i64().map(Self::Id).or_else(name).ok_or_else(|| slot.mismatch())
    }
}

type Names = Option<Vec<String>>;
type Constructor = fn(bool, Names) -> CategoricalCrossentropy;

pub(super) fn register(registry: &mut Registry) {
    let rows = |normalize, names: Names| CategoricalCrossentropy::new().with_normalize(normalize).with_names(names);
    let sequences =
        |normalize, names: Names| CategoricalCrossentropy::over_sequences().with_normalize(normalize).with_names(names);
    register! { registry,
        /// `-Σ truth · ln guess` for each row of probabilities. A final softmax trains from its logits.
        "CategoricalCrossentropy.v1"(
            normalize: bool = true, names: Names = null, missing_value: Option<MissingValue> = null,
        ) -> Loss {
            Ok(rows(normalize, names).with_missing_value(missing_value).into())
        }
        /// As v1; a name that starts with `neg_prefix` means any class but that one.
        "CategoricalCrossentropy.v2"(
            normalize: bool = true, names: Names = null, missing_value: Option<MissingValue> = null,
            neg_prefix: Option<String> = null,
        ) -> Loss {
            Ok(rows(normalize, names).with_missing_value(missing_value).with_neg_prefix(neg_prefix).into())
        }
        /// As v3, also for a model that gives `logits`. The mean leaves out the rows whose id is `ignore_index`.
        "CategoricalCrossentropy.v4"(
            normalize: bool = true, names: Names = null, logits: bool = false, ignore_index: Option<i64> = null,
            neg_prefix: Option<String> = null, label_smoothing: f64 = 0.0,
        ) -> Loss {
            let settings = rows(normalize, names).with_logits(logits).with_neg_prefix(neg_prefix);
            let settings = ignore_index.into_iter().fold(settings, CategoricalCrossentropy::with_ignore_index);
            Ok(settings.with_label_smoothing(label_smoothing).into())
        }
        /// Cross-entropy summed over each sequence. `normalize` takes the mean over sequences.
        "SequenceCategoricalCrossentropy.v1"(normalize: bool = true, names: Names = null) -> Loss {
            Ok(sequences(normalize, names).into())
        }
        /// As v1; a name that starts with `neg_prefix` means any class but that one.
        "SequenceCategoricalCrossentropy.v2"(
            normalize: bool = true, names: Names = null, neg_prefix: Option<String> = null,
        ) -> Loss {
            Ok(sequences(normalize, names).with_neg_prefix(neg_prefix).into())
        }
        /// Half the squared distance between each row and its truth.
        "L2Distance.v1"(normalize: bool = true) -> Loss {
            Ok(L2Distance::new().with_normalize(normalize).into())
        }
        /// One minus the cosine between each row and its truth.
        "CosineDistance.v1"(normalize: bool = true, ignore_zeros: bool = false) -> Loss {
            Ok(CosineDistance::new().with_normalize(normalize).with_ignore_zeros(ignore_zeros).into())
        }
    }
    let latest: [(_, Constructor); 2] =
        [("CategoricalCrossentropy.v3", rows), ("SequenceCategoricalCrossentropy.v3", sequences)];
    for (name, new) in latest {
        register! { registry,
            /// As v2; `label_smoothing` moves that much of each label to the other classes.
            name(
                normalize: bool = true, names: Names = null, missing_value: Option<MissingValue> = null,
                neg_prefix: Option<String> = null, label_smoothing: f64 = 0.0,
            ) -> Loss {
                let settings = new(normalize, names).with_missing_value(missing_value).with_neg_prefix(neg_prefix);
                Ok(settings.with_label_smoothing(label_smoothing).into())
            }
        }
    }
}
