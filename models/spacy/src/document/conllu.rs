//! A document in the CoNLL-U format of Universal Dependencies.

use std::fmt::Display;
use std::ops::Range;

use super::Document;
use crate::tokenizer::is_space;

impl Document {
    /// The document as CoNLL-U, with `id` in its `newdoc` and `sent_id` comments. It is empty if there are no words.
    ///
    /// The format has no tokens of whitespace, so those become `SpacesAfter` in the last column, which also has the
    /// entities, as in `NER=B-ORG`. A document whose sentences are not marked is written as one.
    pub fn to_conllu(&self, id: impl Display) -> String {
        let sentences = self.runs_of_tokens().map(|tokens| Sentence::new(self, tokens));
        let mut output = String::new();
        for (index, sentence) in sentences.filter(|sentence| !sentence.words.is_empty()).enumerate() {
            if index == 0 {
                output += &format!("# newdoc id = {id}\n");
            }
            output += &format!("# sent_id = {id}-{}\n", index + 1);
            sentence.write(&mut output);
        }
        output
    }
}

struct Sentence<'a> {
    document: &'a Document,
    tokens: Range<usize>,
    /// The positions of the tokens that are not whitespace.
    words: Vec<usize>,
}

impl<'a> Sentence<'a> {
    fn new(document: &'a Document, tokens: Range<usize>) -> Self {
        let words = tokens.clone().filter(|&position| !document.is_space(position)).collect();
        Self { document, tokens, words }
    }

    fn write(&self, output: &mut String) {
        let text = &self.document.text[self.document.bytes_of(&self.tokens)];
        *output += &format!("# text = {}\n", cell(Some(text)));
        let root = self.words.iter().position(|&position| self.head_of(position).is_none());
        for index in 0..self.words.len() {
            *output += &self.columns(index, root).join("\t");
            output.push('\n');
        }
        output.push('\n');
    }

    fn columns(&self, index: usize, root: Option<usize>) -> [String; 10] {
        let position = self.words[index];
        let token = &self.document.tokens[position];
        let (head, relation) = self.dependency(index, root);
        [
            (index + 1).to_string(),
            cell(Some(self.document.word(position))),
            cell(token.lemma.as_deref()),
            cell(token.pos.as_deref()),
            cell(token.tag.as_deref()),
            cell(token.morph.as_deref()),
            head.map_or_else(|| cell(None), |head| head.to_string()),
            cell(relation),
            cell(None),
            self.miscellany(position),
        ]
    }

    /// The number of a word's head, and its relation. Words that hung from whitespace at the top hang from `root`.
    fn dependency(&self, index: usize, root: Option<usize>) -> (Option<usize>, Option<&str>) {
        let position = self.words[index];
        let token = &self.document.tokens[position];
        if token.head.is_none() {
            return (None, token.dep.as_deref());
        }
        if root == Some(index) {
            return (Some(0), Some("root"));
        }
        let relation = token.dep.as_deref().map(|dep| if dep == "ROOT" { "dep" } else { dep });
        (self.head_of(position).or(root).map(|head| head + 1), relation)
    }

    /// The index in `words` of a token's nearest ancestor there.
    fn head_of(&self, position: usize) -> Option<usize> {
        let parent = |&child: &usize| {
            self.document.tokens[child].head.filter(|head| *head != child && self.tokens.contains(head))
        };
        let mut ancestors = std::iter::successors(parent(&position), parent).take(self.tokens.len());
        ancestors.find_map(|ancestor| self.words.binary_search(&ancestor).ok())
    }

    fn miscellany(&self, position: usize) -> String {
        let mut notes = Vec::new();
        if let Some(entity) = self.document.entity_at(position) {
            let place = if entity.tokens.start == position { 'B' } else { 'I' };
            notes.push(format!("NER={place}-{}", entity.label));
        }
        let rest = &self.document.text[self.document.tokens[position].bytes.end..];
        match &rest[..rest.find(|c| !is_space(c)).unwrap_or(rest.len())] {
            "" if !rest.is_empty() => notes.push("SpaceAfter=No".to_owned()),
            "" | " " => {}
            spaces => notes.push(format!("SpacesAfter={}", String::from_iter(spaces.chars().map(escape_space)))),
        }
        cell(Some(&notes.join("|")))
    }
}

/// The text on one line, or `_` if there is none. Control characters are spelt out, since a terminal would act on them.
fn cell(text: Option<&str>) -> String {
    let parts: Vec<&str> = text.unwrap_or_default().split(is_space).filter(|part| !part.is_empty()).collect();
    let line = if parts.is_empty() { "_".to_owned() } else { parts.join(" ") };
    if !line.contains(char::is_control) {
        return line;
    }
    line.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

fn escape_space(space: char) -> String {
    match space {
        ' ' => r"\s".to_owned(),
        '\t' | '\n' | '\r' => space.escape_default().to_string(),
        _ => format!(r"\u{:04X}", u32::from(space)),
    }
}
