//! What a document offers beyond its fields.

use sinew_spacy::{Pipeline, Result};

use crate::{fixture, tiny};

#[test]
fn sentences_have_byte_and_character_offsets() -> Result<()> {
    let document = Pipeline::load_only(tiny(), &["sentencizer"])?.process("Zürich is big. So is Köln.")?;
    let spans: Vec<_> = document.sentences().map(|sentence| (&document.text[sentence.bytes], sentence.chars)).collect();
    assert_eq!(spans, [("Zürich is big.", 0..14), ("So is Köln.", 15..26)]);
    assert_eq!(Pipeline::load_only(tiny(), &[])?.process(document.text)?.sentences().count(), 0);
    Ok(())
}

#[test]
fn an_entity_has_the_id_of_its_pattern() -> Result<()> {
    let document = Pipeline::load_only(fixture("english"), &["entity_ruler"])?.process("NEW YORK, €5")?;
    assert_eq!(Vec::from_iter(document.entities.iter().map(|entity| entity.id.as_deref())), [Some("nyc"), None]);
    Ok(())
}

#[test]
fn similarity_is_the_cosine_of_the_mean_vectors() -> Result<()> {
    let pipeline = Pipeline::load_only(fixture("english"), &[])?;
    let similarity = |a: &str, b: &str| pipeline.process(a)?.similarity(&pipeline.process(b)?);
    let [a, b] = [pipeline.process("Ada")?.vector, pipeline.process("dogs")?.vector];
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let cosine = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
    assert!((similarity("Ada unlisted", "dogs dogs")? - cosine).abs() < 1e-6);
    assert_eq!([similarity("Ada", "unlisted")?, similarity("unlisted", "unlisted")?], [0.0, 1.0]);

    let message = |other: Pipeline| {
        Ok::<_, sinew_spacy::Error>(pipeline.process("a")?.similarity(&other.process("a")?).unwrap_err().to_string())
    };
    assert!(message(Pipeline::load_only(tiny(), &[])?)?.contains("needs a pipeline with word vectors"));
    assert!(message(Pipeline::load(tiny())?)?.contains("have 3 and 6 numbers"));
    Ok(())
}

#[test]
fn conllu_leaves_whitespace_out_of_its_trees() -> Result<()> {
    let pipeline = Pipeline::load_only(fixture("english"), &["entity_ruler"])?;
    let mut document = pipeline.process("New York\n sleeps.  Yes")?;
    let arcs = [(1, "compound"), (2, "nsubj"), (2, "ROOT"), (2, "ccomp"), (5, "punct"), (3, "dep"), (6, "ROOT")];
    for (token, (head, dep)) in document.tokens.iter_mut().zip(arcs) {
        token.head = Some(head);
        token.dep = Some(dep.into());
    }
    document.tokens[6].starts_sentence = Some(true);
    let expected = "\
# newdoc id = 7
# sent_id = 7-1
# text = New York sleeps.
1|New|_|_|_|_|2|compound|_|NER=B-PLACE
2|York|_|_|_|_|0|root|_|NER=I-PLACE&SpacesAfter=\\n\\s
3|sleeps|_|_|_|_|2|ccomp|_|SpaceAfter=No
4|.|_|_|_|_|3|punct|_|SpacesAfter=\\s\\s

# sent_id = 7-2
# text = Yes
1|Yes|_|_|_|_|0|root|_|_

";
    assert_eq!(document.to_conllu(7), expected.replace('|', "\t").replace('&', "|"));
    assert_eq!(pipeline.process(" \n")?.to_conllu(8), "");
    assert!(pipeline.process("\x1b[H")?.to_conllu(9).contains("1\t\\u{1b}[H\t"));
    Ok(())
}
