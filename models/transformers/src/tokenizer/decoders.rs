//! How the tokenizer classes of decoders split a text, whatever `tokenizer.json` says.

use sinew_registry::{Error, Result};
use tokenizers::decoders::byte_fallback::ByteFallback;
use tokenizers::normalizers::NFC;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{DecoderWrapper, NormalizerWrapper, SplitDelimiterBehavior, Tokenizer};

use crate::folder::Settings;

const QWEN2_WORDS: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

// Each of these gives the class's normalizer.

pub(super) fn gpt2(splitter: &mut Tokenizer, config: &Settings) -> Result<Option<NormalizerWrapper>> {
    let bytes = ByteLevel::default().add_prefix_space(config.get_or("add_prefix_space", false)?);
    splitter.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
    Ok(None)
}

pub(super) fn qwen2(splitter: &mut Tokenizer, config: &Settings) -> Result<Option<NormalizerWrapper>> {
    let words = Split::new(SplitPattern::Regex(QWEN2_WORDS.into()), SplitDelimiterBehavior::Isolated, false);
    let bytes = ByteLevel::default().add_prefix_space(config.get_or("add_prefix_space", false)?).use_regex(false);
    splitter.with_pre_tokenizer(Some(Sequence::new(vec![words.map_err(Error::invalid)?.into(), bytes.into()])));
    splitter.with_decoder(Some(bytes));
    Ok(Some(NFC.into()))
}

pub(super) fn llama(splitter: &mut Tokenizer, config: &Settings) -> Result<Option<NormalizerWrapper>> {
    // Some folders name this class for a tokenizer like Llama 3's, and Python then follows the file.
    if matches!(splitter.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) {
        return Ok(splitter.get_normalizer().cloned());
    }
    let scheme = match (config.get_or("add_prefix_space", true)?, config.get_or("legacy", false)?) {
        (false, _) => PrependScheme::Never,
        (true, false) => PrependScheme::First,
        (true, true) => PrependScheme::Always,
    };
    splitter.with_pre_tokenizer(Some(Metaspace::new('▁', scheme, false))).with_decoder(Some(ByteFallback::new()));
    Ok(None)
}
