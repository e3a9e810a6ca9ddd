//! Reading a tokenizer as Python does: the class and its settings overrule `tokenizer.json`, or stand in for it.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use serde::Deserialize;
use sinew_registry::{Error, Result};
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::{self, BertNormalizer, Lowercase};
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::whitespace::WhitespaceSplit;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::{
    AddedToken, Encoding, ModelWrapper, NormalizerWrapper, PostProcessor, PostProcessorWrapper, Tokenizer, processors,
};

use super::decoders;
use crate::folder::{Folder, Settings};

const WHOLE: &str = "tokenizer.json";

/// A family of Python's tokenizer classes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Bert,
    MpNet,
    Roberta,
    XlmRoberta,
    Gpt2,
    Llama,
    Qwen2,
    /// Whatever `tokenizer.json` says.
    Generic,
}

impl Class {
    pub(super) const KNOWN: &str =
        "that of BERT, DistilBERT, MPNet, RoBERTa, XLM-R, GPT-2, Llama or Qwen2, or PreTrainedTokenizerFast";

    pub(super) fn named(name: &str) -> Option<Self> {
        match name.trim_end_matches("Fast") {
            "BertTokenizer" | "DistilBertTokenizer" | "ElectraTokenizer" => Some(Self::Bert),
            "MPNetTokenizer" => Some(Self::MpNet),
            "RobertaTokenizer" => Some(Self::Roberta),
            "XLMRobertaTokenizer" => Some(Self::XlmRoberta),
            "GPT2Tokenizer" | "WhisperTokenizer" => Some(Self::Gpt2),
            "LlamaTokenizer" => Some(Self::Llama),
            "Qwen2Tokenizer" => Some(Self::Qwen2),
            "PreTrainedTokenizer" | "TokenizersBackend" => Some(Self::Generic),
            _ => None,
        }
    }

    /// The defaults of [`SPECIAL_KEYS`].
    fn special_tokens(self) -> [&'static str; 5] {
        match self {
            Self::Bert | Self::Generic => ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"],
            Self::MpNet => ["[UNK]", "<s>", "</s>", "<pad>", "<mask>"],
            Self::Roberta | Self::XlmRoberta => ["<unk>", "<s>", "</s>", "<pad>", "<mask>"],
            Self::Gpt2 | Self::Qwen2 => ["<|endoftext|>"; 5],
            Self::Llama => ["<unk>", "<s>", "</s>", "<unk>", "<unk>"],
        }
    }
}

const SPECIAL_KEYS: [&str; 5] = ["unk_token", "cls_token", "sep_token", "pad_token", "mask_token"];

/// A token in a config: its text, or an object with that and how it is matched.
#[derive(Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Object {
        content: String,
        #[serde(default)]
        lstrip: bool,
        #[serde(default)]
        rstrip: bool,
        #[serde(default)]
        single_word: bool,
        #[serde(default)]
        normalized: bool,
    },
}

impl From<Spelling> for AddedToken {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Text(content) => Self::from(content, true),
            Spelling::Object { content, lstrip, rstrip, single_word, normalized } => {
                Self { content, lstrip, rstrip, single_word, normalized, special: true }
            }
        }
    }
}

pub(super) struct Loaded {
    /// It neither cuts, pads nor adds special tokens.
    pub(super) splitter: Tokenizer,
    /// It adds the special tokens.
    pub(super) template: PostProcessorWrapper,
    pub(super) unknown: String,
}

pub(super) fn load(folder: &Folder, config: &Settings, class: Class) -> Result<Loaded> {
    let is_older = !folder.has(WHOLE)?;
    let older = if is_older { &folder.optional_settings("special_tokens_map.json")? } else { config };
    let mut special: Vec<AddedToken> = Vec::new();
    for (key, default) in SPECIAL_KEYS.into_iter().zip(class.special_tokens()) {
        let spelling = older.get(key)?.or(config.get(key)?);
        special.push(spelling.unwrap_or(Spelling::Text(default.into())).into());
    }
    let unknown = special[0].content.clone();
    let mut splitter = if is_older { from_vocabulary(folder, class, &unknown)? } else { folder.parse(WHOLE, parse)? };
    follow_class(&mut splitter, config, class)?;
    add_tokens(&mut splitter, added_tokens(folder, config, is_older)?)?;
    let is_in_vocabulary = |token: &&AddedToken| splitter.token_to_id(&token.content).is_some();
    let known = special.iter().filter(is_in_vocabulary).filter(|_| class != Class::Generic).cloned().collect();
    add_tokens(&mut splitter, known)?;

    let with_id = |key: usize| {
        let token = &special[key].content;
        let absent = || config.error(SPECIAL_KEYS[key], format_args!("{token:?} is not in the vocabulary"));
        Ok::<_, Error>((token.clone(), splitter.token_to_id(token).ok_or_else(absent)?))
    };
    let template = match (class, splitter.get_post_processor()) {
        (Class::Generic | Class::Gpt2 | Class::Llama | Class::Qwen2, stated) => {
            stated.cloned().unwrap_or_else(|| processors::sequence::Sequence::new(Vec::new()).into())
        }
        (Class::Bert, _) => BertProcessing::new(with_id(2)?, with_id(1)?).into(),
        (Class::MpNet | Class::Roberta | Class::XlmRoberta, _) => {
            let trims = class != Class::XlmRoberta && config.get_or("trim_offsets", true)?;
            let template = RobertaProcessing::new(with_id(2)?, with_id(1)?).trim_offsets(trims);
            template.add_prefix_space(config.get_or("add_prefix_space", false)?).into()
        }
    };
    splitter.with_padding(None).with_post_processor(None::<PostProcessorWrapper>);
    splitter.with_truncation(None).map_err(Error::invalid)?;
    Ok(Loaded { splitter, template, unknown })
}

/// The library panics on some damaged files: at once, or when their template is first used.
fn parse(text: &str) -> Result<Tokenizer> {
    let parse_and_try = || {
        let tokenizer = Tokenizer::from_bytes(text)?;
        if let Some(template) = tokenizer.get_post_processor() {
            template.process(Encoding::default(), None, true)?;
            template.process(Encoding::default(), Some(Encoding::default()), true)?;
        }
        tokenizers::Result::Ok(tokenizer)
    };
    catch_unwind(parse_and_try)
        .unwrap_or_else(|_| Err("a part of this tokenizer is damaged".into()))
        .map_err(Error::invalid)
}

/// From the files that came before `tokenizer.json`.
fn from_vocabulary(folder: &Folder, class: Class, unknown: &str) -> Result<Tokenizer> {
    match class {
        Class::Bert | Class::MpNet => folder.parse("vocab.txt", |text| {
            let vocabulary = WordPiece::read_bytes(text.as_bytes()).map_err(Error::invalid)?;
            let model = WordPiece::builder().vocab(vocabulary).unk_token(unknown.into()).build();
            model.map(Tokenizer::new).map_err(Error::invalid)
        }),
        Class::Roberta | Class::Gpt2 | Class::Qwen2 => {
            let vocabulary: Vocab = folder.json("vocab.json")?;
            let model = BPE::builder().vocab_and_merges(vocabulary, folder.parse("merges.txt", merges)?).build();
            let locate = |error| Error::invalid(error).within(folder.place("vocab.json") + " and merges.txt");
            model.map(Tokenizer::new).map_err(locate)
        }
        Class::XlmRoberta | Class::Llama | Class::Generic => Err(folder.missing(WHOLE)),
    }
}

fn merges(text: &str) -> Result<Merges> {
    let merge = |(index, line): (usize, &str)| match line.split(' ').collect::<Vec<_>>()[..] {
        [left, right] => Ok((left.to_owned(), right.to_owned())),
        _ => Err(Error::invalid(format!("line {}: expected two tokens with a space between them", index + 1))),
    };
    text.lines().enumerate().filter(|(_, line)| !line.starts_with("#version")).map(merge).collect()
}

/// Each class has its own way to clean a text and to split it into words.
fn follow_class(splitter: &mut Tokenizer, config: &Settings, class: Class) -> Result<()> {
    let normalizer = match (class, splitter.get_model()) {
        (Class::Generic, _) => return Ok(()),
        (Class::Bert | Class::MpNet, ModelWrapper::WordPiece(_)) => {
            splitter.with_pre_tokenizer(Some(BertPreTokenizer));
            let splits_chinese = config.get_or("tokenize_chinese_chars", true)?;
            let lowercases = config.get_or("do_lower_case", true)?;
            Some(BertNormalizer::new(true, splits_chinese, config.get("strip_accents")?, lowercases).into())
        }
        (Class::Roberta, ModelWrapper::BPE(_)) => {
            let adds_space = config.get_or("add_prefix_space", false)?;
            splitter.with_pre_tokenizer(Some(ByteLevel::default().add_prefix_space(adds_space)));
            None
        }
        (Class::XlmRoberta, ModelWrapper::Unigram(_)) => {
            let adds_space = config.get_or("add_prefix_space", true)?;
            let spaces =
                Metaspace::new('▁', if adds_space { PrependScheme::Always } else { PrependScheme::Never }, true);
            splitter.with_pre_tokenizer(Some(Sequence::new(vec![WhitespaceSplit.into(), spaces.into()])));
            normalizers_of(splitter).into_iter().find(|step| matches!(step, NormalizerWrapper::Precompiled(_)))
        }
        (Class::Gpt2, ModelWrapper::BPE(_)) => decoders::gpt2(splitter, config)?,
        (Class::Llama, ModelWrapper::BPE(_)) => decoders::llama(splitter, config)?,
        (Class::Qwen2, ModelWrapper::BPE(_)) => decoders::qwen2(splitter, config)?,
        _ => return Err(config.error("tokenizer_class", format_args!("{WHOLE} holds another kind of tokenizer"))),
    };
    splitter.with_normalizer(normalizer).map(drop).map_err(Error::invalid)
}

/// The tokens that were added to the vocabulary, in the order of their ids.
fn added_tokens(folder: &Folder, config: &Settings, is_older: bool) -> Result<Vec<AddedToken>> {
    let mut tokens: BTreeMap<u32, AddedToken> = config.get("added_tokens_decoder")?.unwrap_or_default();
    if is_older && folder.has("added_tokens.json")? {
        for (content, id) in folder.json::<BTreeMap<String, u32>>("added_tokens.json")? {
            tokens.entry(id).or_insert_with(|| AddedToken::from(content, false));
        }
    }
    Ok(tokens.into_values().collect())
}

/// A token that the tokenizer has already keeps the way in which it is matched.
fn add_tokens(splitter: &mut Tokenizer, mut tokens: Vec<AddedToken>) -> Result<()> {
    tokens.retain(|token| !splitter.get_added_vocabulary().get_vocab().contains_key(&token.content));
    splitter.add_tokens(tokens).map(drop).map_err(Error::invalid)
}

pub(super) fn lowercase_first(splitter: &mut Tokenizer) -> Result<()> {
    let steps = [vec![Lowercase.into()], normalizers_of(splitter)].concat();
    splitter.with_normalizer(Some(normalizers::Sequence::new(steps))).map(drop).map_err(Error::invalid)
}

fn normalizers_of(splitter: &Tokenizer) -> Vec<NormalizerWrapper> {
    match splitter.get_normalizer() {
        Some(NormalizerWrapper::Sequence(steps)) => steps.as_ref().to_vec(),
        step => Vec::from_iter(step.cloned()),
    }
}
