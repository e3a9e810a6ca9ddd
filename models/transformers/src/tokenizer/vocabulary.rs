//! A language model's tokenizer, which also turns ids back into bytes.

use sinew_registry::{Error, Result};
use tokenizers::{DecoderWrapper, PostProcessor, PostProcessorWrapper};

use super::files::{self, Class};
use crate::folder::Folder;

// Whisper only turns ids into bytes.
#[cfg_attr(not(feature = "generation"), allow(dead_code))]
pub(crate) struct Vocabulary {
    splitter: tokenizers::Tokenizer,
    template: PostProcessorWrapper,
    spelling: Spelling,
}

/// How a token's name stands for bytes.
#[derive(Clone, Copy)]
enum Spelling {
    /// GPT-2's: a printable character for each byte.
    ByteLevel,
    /// SentencePiece's: `▁` for a space, and tokens such as `<0x0A>` for single bytes.
    Pieces,
}

impl Vocabulary {
    /// `class` is the Python class, unless `tokenizer_config.json` names one.
    pub(crate) fn read(folder: &Folder, class: &str) -> Result<Self> {
        let config = folder.optional_settings("tokenizer_config.json")?;
        let class = Class::named(&config.get_or::<String>("tokenizer_class", class)?);
        let class = class.ok_or_else(|| config.unimplemented("tokenizer_class", Class::KNOWN))?;
        config.expect("split_special_tokens", false)?;
        let files::Loaded { splitter, template, .. } = files::load(folder, &config, class)?;
        let unknown =
            || Error::invalid("tokenizer.json: expected a `decoder` with ByteLevel, ByteFallback or Metaspace");
        let spelling = splitter.get_decoder().and_then(Spelling::of).ok_or_else(unknown)?;
        Ok(Self { splitter, template, spelling })
    }

    #[cfg_attr(not(feature = "generation"), allow(dead_code))]
    pub(crate) fn encode(&self, text: &str, adds_special_tokens: bool) -> Result<Vec<u32>> {
        let plain = self.splitter.encode_fast(text, false).map_err(Error::invalid)?;
        let whole = self.template.process(plain, None, adds_special_tokens).map_err(Error::invalid)?;
        Ok(whole.get_ids().to_vec())
    }

    /// A special token has none, and neither has an id that only pads the model's table.
    pub(crate) fn bytes(&self, id: u32) -> Vec<u8> {
        let token = self.splitter.id_to_token(id);
        let Some(token) = token.filter(|token| !self.splitter.get_added_vocabulary().is_special_token(token)) else {
            return Vec::new();
        };
        match self.spelling {
            // An added token may be plain text.
            Spelling::ByteLevel => token.chars().map(byte_of).collect::<Option<_>>().unwrap_or_else(|| token.into()),
            Spelling::Pieces => {
                let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
                let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
                byte.map_or_else(|| token.replace('▁', " ").into(), |byte| vec![byte])
            }
        }
    }
}

impl Spelling {
    fn of(decoder: &DecoderWrapper) -> Option<Self> {
        match decoder {
            DecoderWrapper::ByteLevel(_) => Some(Self::ByteLevel),
            DecoderWrapper::ByteFallback(_) | DecoderWrapper::Metaspace(_) => Some(Self::Pieces),
            DecoderWrapper::Sequence(steps) => steps.get_decoders().iter().find_map(Self::of),
            _ => None,
        }
    }
}

/// A printable byte of Latin-1 stands for itself. The others, in order, are the characters from U+0100 on.
fn byte_of(character: char) -> Option<u8> {
    let is_printable = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF);
    match u8::try_from(character) {
        Ok(byte) => Some(byte).filter(is_printable),
        Err(_) => (0..=u8::MAX).filter(|byte| !is_printable(byte)).nth(character as usize - 0x100),
    }
}
