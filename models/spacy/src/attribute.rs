//! The attributes of a token that patterns and settings can name.

use std::borrow::Cow;
use std::fmt::{self, Display};

use sinew_ops_core::{Error, Result};
use sinew_registry::Json;

use crate::batch::Draft;
use crate::vocabulary::{FEATURES, Flag, Language, id, prefix, shape, suffix, symbol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Attribute {
    Orth,
    Lower,
    Norm,
    Prefix,
    Suffix,
    Shape,
    Lemma,
    Pos,
    Tag,
    Morph,
    Dep,
    EntType,
    EntId,
    EntIob,
    Length,
    /// Whether a space follows.
    Spacy,
    SentStart,
    Flag(Flag),
}

const NAMES: [(&str, Attribute); 36] = [
    ("ORTH", Attribute::Orth),
    ("TEXT", Attribute::Orth),
    ("LOWER", Attribute::Lower),
    ("NORM", Attribute::Norm),
    ("PREFIX", Attribute::Prefix),
    ("SUFFIX", Attribute::Suffix),
    ("SHAPE", Attribute::Shape),
    ("LEMMA", Attribute::Lemma),
    ("POS", Attribute::Pos),
    ("TAG", Attribute::Tag),
    ("MORPH", Attribute::Morph),
    ("DEP", Attribute::Dep),
    ("ENT_TYPE", Attribute::EntType),
    ("ENT_ID", Attribute::EntId),
    ("ENT_IOB", Attribute::EntIob),
    ("LENGTH", Attribute::Length),
    ("SPACY", Attribute::Spacy),
    ("SENT_START", Attribute::SentStart),
    ("IS_SENT_START", Attribute::SentStart),
    ("IS_ALPHA", Attribute::Flag(Flag::Alpha)),
    ("IS_ASCII", Attribute::Flag(Flag::Ascii)),
    ("IS_DIGIT", Attribute::Flag(Flag::Digit)),
    ("IS_LOWER", Attribute::Flag(Flag::Lower)),
    ("IS_UPPER", Attribute::Flag(Flag::Upper)),
    ("IS_TITLE", Attribute::Flag(Flag::Title)),
    ("IS_PUNCT", Attribute::Flag(Flag::Punct)),
    ("IS_SPACE", Attribute::Flag(Flag::Space)),
    ("IS_STOP", Attribute::Flag(Flag::Stop)),
    ("IS_BRACKET", Attribute::Flag(Flag::Bracket)),
    ("IS_QUOTE", Attribute::Flag(Flag::Quote)),
    ("IS_LEFT_PUNCT", Attribute::Flag(Flag::LeftPunct)),
    ("IS_RIGHT_PUNCT", Attribute::Flag(Flag::RightPunct)),
    ("IS_CURRENCY", Attribute::Flag(Flag::Currency)),
    ("LIKE_NUM", Attribute::Flag(Flag::Number)),
    ("LIKE_URL", Attribute::Flag(Flag::Url)),
    ("LIKE_EMAIL", Attribute::Flag(Flag::Email)),
];

impl Attribute {
    /// From spaCy's name for it, in either case.
    pub(crate) fn named(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let unknown = || Error::invalid(format_args!("the token attribute {name:?} is not supported"));
        found.map(|&(_, attribute)| attribute).ok_or_else(unknown)
    }

    /// From a setting, which has its name or its number.
    pub(crate) fn from_json(setting: &Json) -> Result<Self> {
        let name = setting.as_str().or_else(|| symbol(setting.as_u64()?));
        Self::named(name.unwrap_or(&setting.to_string()))
    }

    /// Whether it is empty until a component sets it, and a rule that reads it is then a mistake.
    pub(crate) fn is_annotation(self) -> bool {
        matches!(self, Self::Lemma | Self::Pos | Self::Tag | Self::Morph | Self::Dep)
    }

    /// Whether the tokenizer alone settles it.
    pub(crate) fn is_lexical(self) -> bool {
        !self.is_annotation() && !matches!(self, Self::EntType | Self::EntId | Self::EntIob | Self::SentStart)
    }

    /// Fails if the language computes it by code that this crate lacks.
    pub(crate) fn expect_known(self, language: &Language) -> Result<()> {
        if self == Self::Flag(Flag::Number) && !language.knows_numbers() {
            let code = &language.code;
            return Err(Error::invalid(format_args!("{self} needs code for the language {code:?} that sinew lacks")));
        }
        Ok(())
    }

    /// Whether its values are strings, rather than numbers.
    pub(crate) fn is_text(self) -> bool {
        !matches!(self, Self::EntIob | Self::Length | Self::Spacy | Self::SentStart | Self::Flag(_))
    }

    /// Its value for a token. That is empty if it is unset, or no string.
    pub(crate) fn text(self, draft: &Draft, position: usize) -> Cow<'_, str> {
        let document = &draft.document;
        let token = &document.tokens[position];
        let word = document.word(position);
        let text = match self {
            Self::Lower => return word.to_lowercase().into(),
            Self::Shape => return shape(word).into(),
            Self::Orth => Some(word),
            Self::Norm => Some(token.norm.as_str()),
            Self::Prefix => Some(prefix(word)),
            Self::Suffix => Some(suffix(word)),
            Self::Lemma => token.lemma.as_deref(),
            Self::Pos => token.pos.as_deref(),
            Self::Tag => token.tag.as_deref(),
            // Patterns tell a word that has no features from one that was not analysed.
            Self::Morph => token.morph.as_deref().map(|morph| if morph.is_empty() { "_" } else { morph }),
            Self::Dep => token.dep.as_deref(),
            Self::EntType => document.entity_at(position).map(|entity| &*entity.label),
            Self::EntId => document.entity_at(position).and_then(|entity| entity.id.as_deref()),
            Self::EntIob | Self::Length | Self::Spacy | Self::SentStart | Self::Flag(_) => None,
        };
        text.unwrap_or_default().into()
    }

    /// Its value for a token as a number, which for a string is its [`id`].
    pub(crate) fn number(self, draft: &Draft, position: usize) -> u64 {
        if let Some(column) = self.column() {
            return draft.features[position][column];
        }
        let document = &draft.document;
        match self {
            Self::EntIob => match document.entity_at(position) {
                Some(entity) if entity.tokens.start == position => iob_number("B"),
                Some(_) => iob_number("I"),
                None => iob_number(if draft.has_entities { "O" } else { "" }),
            },
            Self::Length => document.tokens[position].chars.len() as u64,
            Self::SentStart => (document.tokens[position].starts_sentence == Some(true)).into(),
            Self::Flag(flag) => flag.holds(document.word(position), &draft.language).into(),
            _ => id(&self.text(draft, position)),
        }
    }

    /// Its place among the features that models read.
    pub(crate) fn column(self) -> Option<usize> {
        FEATURES.iter().position(|&feature| feature == self)
    }
}

/// The number that stands for a token's place in an entity: beginning, inside, outside or unknown.
pub(crate) fn iob_number(letter: &str) -> u64 {
    ["", "I", "O", "B"].iter().position(|&known| known == letter).map_or(u64::MAX, |number| number as u64)
}

impl Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|(_, attribute)| attribute == self).map_or("", |(name, _)| name))
    }
}
