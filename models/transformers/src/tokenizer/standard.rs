//! The tokenizer that a Hugging Face folder describes.

use sinew_registry::{Error, Result};
use tokenizers::{
    Encoding, ModelWrapper, PostProcessor, PostProcessorWrapper, TruncationDirection, TruncationParams,
    truncate_encodings,
};

use super::files::{self, Class};
use super::{Text, Tokenizer, Tokens, Word, words};
use crate::folder::Folder;

/// What the rest of a model's folder says about its tokenizer.
pub(crate) struct Options<'a> {
    /// The Python class, unless `tokenizer_config.json` names one.
    pub(crate) class: &'a str,
    /// As many as the model has positions for.
    pub(crate) max_tokens: usize,
    /// The limit of sentence-transformers, which replaces the tokenizer's own.
    pub(crate) max_seq_length: Option<usize>,
    pub(crate) lowercases: bool,
    pub(crate) finds_words: bool,
}

pub(crate) struct Standard {
    /// It neither cuts, pads nor adds special tokens.
    splitter: tokenizers::Tokenizer,
    template: PostProcessorWrapper,
    unknown_id: Option<u32>,
    max_tokens: usize,
    direction: TruncationDirection,
    has_type_ids: bool,
    finds_words: bool,
}

impl Standard {
    pub(crate) fn read(folder: &Folder, options: &Options) -> Result<Self> {
        let config = folder.optional_settings("tokenizer_config.json")?;
        let class = Class::named(&config.get_or::<String>("tokenizer_class", options.class)?);
        let class = class.ok_or_else(|| config.unimplemented("tokenizer_class", Class::KNOWN))?;
        let files::Loaded { mut splitter, template, unknown } = files::load(folder, &config, class)?;
        if options.lowercases {
            files::lowercase_first(&mut splitter)?;
        }
        splitter.set_encode_special_tokens(config.get_or("split_special_tokens", false)?);

        // A tokenizer without a limit states 1e30.
        let stated = config.get::<f64>("model_max_length")?.or(config.get("max_len")?).map(|most| most as usize);
        let max_tokens = options.max_seq_length.or(stated).unwrap_or(usize::MAX).min(options.max_tokens);
        if max_tokens <= template.added_tokens(true) {
            let message = format!("a limit of {max_tokens} tokens leaves no room for a text");
            return Err(config.error("model_max_length", message));
        }
        let direction = match &*config.get_or::<String>("truncation_side", "right")? {
            "right" => TruncationDirection::Right,
            "left" => TruncationDirection::Left,
            _ => return Err(config.unimplemented("truncation_side", "left or right")),
        };
        let inputs = config.get::<Vec<String>>("model_input_names")?;
        let has_type_ids = inputs.is_none_or(|inputs| inputs.iter().any(|name| name == "token_type_ids"));
        let unknown_id = splitter.token_to_id(&unknown);
        Ok(Self {
            splitter,
            template,
            unknown_id,
            max_tokens,
            direction,
            has_type_ids,
            finds_words: options.finds_words,
        })
    }

    fn split(&self, text: &str) -> tokenizers::Result<Encoding> {
        if self.finds_words {
            self.splitter.encode_char_offsets(text, false)
        } else {
            self.splitter.encode_fast(text, false)
        }
    }

    /// The encoding, and whether it was cut.
    fn encoding(&self, Text { text, pair }: Text) -> tokenizers::Result<(Encoding, bool)> {
        let first = self.split(text)?;
        let second = pair.map(|pair| self.split(pair)).transpose()?;
        let max_length = self.max_tokens - self.template.added_tokens(pair.is_some());
        let is_truncated = first.len() + second.as_ref().map_or(0, Encoding::len) > max_length;
        let cut = TruncationParams { max_length, direction: self.direction, ..TruncationParams::default() };
        let (mut first, mut second) = truncate_encodings(first, second, &cut)?;
        // The template would join each piece that was cut from one text with each piece of the other.
        first.take_overflowing();
        second.as_mut().map(Encoding::take_overflowing);
        Ok((self.template.process(first, second, true)?, is_truncated))
    }
}

impl Tokenizer for Standard {
    fn encode(&self, text: Text<'_>) -> Result<Tokens> {
        if self.finds_words && text.pair.is_some() {
            return Err(Error::invalid("the model takes one text, but got a pair"));
        }
        let (encoding, is_truncated) = self.encoding(text).map_err(Error::invalid)?;
        let type_ids = if self.has_type_ids { encoding.get_type_ids().to_vec() } else { vec![0; encoding.len()] };
        let mut words = Vec::new();
        if self.finds_words {
            let marks_pieces = matches!(self.splitter.get_model(), ModelWrapper::WordPiece(_));
            words = words::of_pipeline(&encoding, text.text, marks_pieces, self.unknown_id);
        }
        Ok(Tokens { ids: encoding.get_ids().to_vec(), type_ids, words, is_truncated })
    }

    fn encode_windows(&self, text: &str) -> Result<Vec<Tokens>> {
        let bare = self.splitter.encode_char_offsets(text, false).map_err(Error::invalid)?;
        let count = bare.len();
        let mut words = words::between_punctuation(&bare, text).into_iter().peekable();
        let whole = self.template.process(bare, None, true).map_err(Error::invalid)?;
        let Some(special) = whole.len().checked_sub(count).filter(|&special| special < self.max_tokens) else {
            return Err(Error::invalid("the tokenizer's template drops or repeats the text"));
        };
        let leading = whole.get_special_tokens_mask().iter().take(special).take_while(|&&mask| mask == 1).count();
        let room = self.max_tokens - special;
        let margin = if count > room { room / 8 } else { 0 };
        let stride = room - 2 * margin;

        let window = |own: usize| {
            let end = count.min(own.saturating_sub(margin) + room);
            let start = end.saturating_sub(room);
            let cut = |all: &[u32]| [&all[..leading], &all[leading..][start..end], &all[leading + count..]].concat();
            let own_words = std::iter::from_fn(|| words.next_if(|word| word.token < own + stride));
            let words = own_words.map(|word| Word { token: leading + word.token - start, ..word }).collect();
            let ids = cut(whole.get_ids());
            let type_ids = if self.has_type_ids { cut(whole.get_type_ids()) } else { vec![0; ids.len()] };
            Tokens { ids, type_ids, words, is_truncated: false }
        };
        Ok((0..count.max(1)).step_by(stride).map(window).collect())
    }

    fn prompt_length(&self, prompt: &str) -> Result<usize> {
        let (encoding, _) = self.encoding(prompt.into()).map_err(Error::invalid)?;
        Ok(encoding.len() - usize::from(encoding.get_special_tokens_mask().last() == Some(&1)))
    }
}
