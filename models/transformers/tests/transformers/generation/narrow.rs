//! Weights in 16, 8 and 4 bits.

use sinew_transformers::Weights;
use sinew_transformers::registry::files::{load_safetensors, save_safetensors};
use sinew_transformers::registry::json;

use super::*;

fn converted(name: &str, weights: Weights) -> Result<LanguageModel> {
    let mut model = load(name);
    weights.convert(&mut model.model).map(|()| model)
}

/// The change of each token's logits as a share of their size, from the least up.
fn changes(before: &LanguageModel, after: &LanguageModel) -> Result<[f32; 12]> {
    let (want, got) = (logits(before, &some_ids(12))?, logits(after, &some_ids(12))?);
    let mut shares = got.sub(&want)?.square()?.sum(1)?.div(&want.square()?.sum(1)?)?.sqrt()?.to_vec()?;
    shares.sort_by(f32::total_cmp);
    Ok(shares.try_into().unwrap())
}

fn change(before: &LanguageModel, after: &LanguageModel) -> Result<f32> {
    Ok(changes(before, after)?[11])
}

fn dtypes(model: &LanguageModel) -> Vec<DType> {
    model.model.named_parameters().map(|(_, weight)| weight.dtype()).collect()
}

#[test]
fn half_matrices_stay_half_and_give_the_logits_of_their_wide_copies() -> Result<()> {
    for (name, dtype) in [("gpt2", DType::F16), ("llama3", DType::BF16)] {
        let folder = changed(name);
        let file = folder.path("model.safetensors");
        let mut tensors = load_safetensors(&file, cpu())?;
        tensors.values_mut().try_for_each(|tensor| tensor.cast(dtype).map(|half| *tensor = half))?;
        save_safetensors(&file, &tensors)?;

        let half = load_from(folder.path(""))?;
        for (path, weight) in half.model.named_parameters() {
            assert_eq!(weight.dtype(), if weight.rank() == 2 { dtype } else { DType::F32 }, "{path}");
        }
        let mut wide = half.clone();
        wide.model.cast(DType::F32)?;
        assert!(change(&wide, &half)? < 1e-5, "{name}");
    }
    Ok(())
}

#[test]
fn every_matrix_of_tokens_or_of_a_block_becomes_narrow_and_the_logits_stay_near() -> Result<()> {
    for name in DECODERS {
        for (weights, most) in [(Weights::Int8, 0.06), (Weights::Int4, 0.6)] {
            let narrow = converted(name, weights)?;
            let wide =
                narrow.model.named_parameters().filter(|(path, weight)| weight.rank() == 2 && !path.contains("wpe"));
            assert_eq!(wide.count(), 0, "{name}");
            // These large random weights give near ties in attention, which any rounding tips, so this is the median.
            let change = changes(&load(name), &narrow)?[6];
            assert!(change > 0.0 && change < most, "{name} in {weights}: {change}");
        }
    }
    Ok(())
}

#[test]
fn in_bf16_the_logits_stay_nearer_and_the_model_is_not_exported_as_floats() -> Result<()> {
    for name in DECODERS {
        let narrow = converted(name, Weights::Bf16)?;
        for (path, weight) in narrow.model.named_parameters().filter(|(path, _)| !path.contains("wpe")) {
            assert_eq!(weight.dtype(), if weight.rank() == 2 { DType::BF16 } else { DType::F32 }, "{path}");
        }
        let change = changes(&load(name), &narrow)?[6];
        assert!(change > 0.0 && change < 0.03, "{name}: {change}");

        let folder = tempfile::tempdir().unwrap();
        let files = LanguageModel::read_files(fixture("../decoders").join(name), &offline())?;
        assert_refused(LanguageModel::export(&files, &narrow.model, folder.path()), "is quantized");
    }
    Ok(())
}

#[test]
fn a_quantized_folder_gives_what_converting_gives() -> Result<()> {
    let in_integers = [("gpt2", Weights::Int8), ("llama2", Weights::Int4), ("qwen3", Weights::Int4)];
    for (name, weights) in in_integers.into_iter().chain(DECODERS.map(|name| (name, Weights::Bf16))) {
        let folder = tempfile::tempdir().unwrap();
        let files = LanguageModel::read_files(fixture("../decoders").join(name), &offline())?;
        LanguageModel::save_quantized(&files, &load(name).model, weights, folder.path())?;
        let (mut saved, fresh) = (load_from(folder.path())?, converted(name, weights)?);
        assert_eq!(change(&fresh, &saved)?, 0.0, "{name}");
        assert_eq!(saved.model.param_count(), fresh.model.param_count());
        assert_eq!(dtypes(&saved), dtypes(&fresh), "{name}");
        assert_eq!(saved.encode("the cat sat")?, fresh.encode("the cat sat")?);

        assert_refused(weights.convert(&mut saved.model), "quantized already");
        assert_refused(LanguageModel::save_quantized(&files, &load(name).model, weights, folder.path()), "not empty");
    }
    Ok(())
}

#[test]
fn the_first_version_of_quantized_folders_loads_and_a_later_one_is_refused() -> Result<()> {
    for weights in [Weights::Int4, Weights::Bf16] {
        let first = load(&format!("../quantized-v1/decoder-{weights}"));
        assert!(change(&converted("qwen3", weights)?, &first)? < 1e-5, "{weights}");
    }
    let later = json!({"quant_method": "sinew", "version": 2, "weights": "int4"});
    let later = changed("../quantized-v1/decoder-int4").set("config.json", "quantization_config", later);
    assert_refused(load_from(later.path("")), "`version`: 2 is not implemented");
    Ok(())
}
