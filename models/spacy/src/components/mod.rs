//! The components of a pipeline, one to a file, under the names of spaCy's factories.

mod attribute_ruler;
mod edit_trees;
mod entity_ruler;
mod labeller;
mod lemmatizer;
mod morphologizer;
mod ner;
mod parser;
mod sentencizer;
mod senter;
mod tagger;
mod textcat;
mod tok2vec;
mod trainable_lemmatizer;

use sinew_ops_core::Result;

use crate::attribute::Attribute;
use crate::batch::Batch;
use crate::load::Setup;

pub(crate) trait Component: Send + Sync {
    fn load(setup: &mut Setup) -> Result<Self>
    where
        Self: Sized;

    /// Adds what it finds to the documents.
    fn annotate(&self, batch: &mut Batch) -> Result<()>;

    /// Whether it gives tokens this [annotation](Attribute::is_annotation), which a later component may need.
    fn sets(&self, _: Attribute) -> bool {
        false
    }
}

type Factory = fn(&mut Setup) -> Result<Box<dyn Component>>;

const FACTORIES: [(&str, Factory); 13] = [
    ("attribute_ruler", boxed::<attribute_ruler::AttributeRuler>),
    ("entity_ruler", boxed::<entity_ruler::EntityRuler>),
    ("lemmatizer", boxed::<lemmatizer::Lemmatizer>),
    ("morphologizer", boxed::<morphologizer::Morphologizer>),
    ("ner", boxed::<ner::Recognizer>),
    ("parser", boxed::<parser::Parser>),
    ("sentencizer", boxed::<sentencizer::Sentencizer>),
    ("senter", boxed::<senter::Senter>),
    ("tagger", boxed::<tagger::Tagger>),
    ("textcat", boxed::<textcat::TextCategorizer>),
    ("textcat_multilabel", boxed::<textcat::TextCategorizer>),
    ("tok2vec", boxed::<tok2vec::Tok2Vec>),
    ("trainable_lemmatizer", boxed::<trainable_lemmatizer::TrainableLemmatizer>),
];

fn boxed<C: Component + 'static>(setup: &mut Setup) -> Result<Box<dyn Component>> {
    Ok(Box::new(C::load(setup)?))
}

pub(crate) fn is_known(factory: &str) -> bool {
    FACTORIES.iter().any(|(name, _)| *name == factory)
}

pub(crate) fn load(factory: &str, setup: &mut Setup) -> Result<Box<dyn Component>> {
    match FACTORIES.iter().find(|(name, _)| *name == factory) {
        Some((_, load)) => load(setup),
        None => Err(setup.unsupported(format_args!("the factory {factory:?}"))),
    }
}
