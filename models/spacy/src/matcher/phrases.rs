//! Fixed runs of tokens, of which there may be hundreds of thousands, in a trie.

use super::Match;
use crate::HashMap;
use crate::attribute::Attribute;
use crate::batch::Draft;

const ROOT: usize = 0;

pub(crate) struct Phrases {
    /// The attribute by which tokens are compared.
    attribute: Attribute,
    /// From a node and a token's value to the next node.
    edges: HashMap<(usize, u64), usize>,
    /// The first rule whose phrase ends at a node.
    rules: HashMap<usize, usize>,
}

impl Phrases {
    pub(crate) fn new(attribute: Attribute) -> Self {
        Self { attribute, edges: HashMap::default(), rules: HashMap::default() }
    }

    pub(crate) fn add(&mut self, rule: usize, phrase: &Draft) {
        let mut node = ROOT;
        for position in 0..phrase.len() {
            let unused = self.edges.len() + 1;
            node = *self.edges.entry((node, self.attribute.number(phrase, position))).or_insert(unused);
        }
        self.rules.entry(node).or_insert(rule);
    }

    pub(crate) fn find(&self, draft: &Draft) -> Vec<Match> {
        let mut matches = Vec::new();
        for start in 0..draft.len() {
            let mut node = ROOT;
            for position in start..draft.len() {
                let Some(&next) = self.edges.get(&(node, self.attribute.number(draft, position))) else { break };
                node = next;
                matches.extend(self.rules.get(&node).map(|&rule| Match { rule, tokens: start..position + 1 }));
            }
        }
        matches
    }
}
