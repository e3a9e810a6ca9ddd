//! Finishing the parser's trees.

use std::collections::VecDeque;

use crate::{Document, Token};

/// The parser cannot make arcs that cross. It was trained to hang such a token higher up, with a label like
/// `relcl||dobj`, which names its own relation and then that of its true head (Nivre and Nilsson, 2005).
const LIFTED: &str = "||";

/// Moves each lifted token down to its true head.
pub(super) fn lower_lifted_arcs(document: &mut Document) {
    let is_lifted = |token: &Token| token.dep.as_ref().is_some_and(|dep| dep.contains(LIFTED));
    let lifted: Vec<usize> =
        (0..document.tokens.len()).filter(|&position| is_lifted(&document.tokens[position])).collect();
    if lifted.is_empty() {
        return;
    }
    let mut children = children_of_each(document);
    for position in lifted {
        let token = &document.tokens[position];
        let (Some(head), Some(label)) = (token.head, token.dep.clone()) else { continue };
        let Some((relation, head_relation)) = label.split_once(LIFTED) else { continue };
        if let Some(true_head) = find_below(head, head_relation, position, &children, &document.tokens) {
            // As in spaCy, later searches do not find it under its new head.
            children[head].retain(|&child| child != position);
            document.tokens[position].head = Some(true_head);
        }
        document.tokens[position].dep = Some(relation.into());
    }
}

/// From left to right, and without whitespace.
fn children_of_each(document: &Document) -> Vec<Vec<usize>> {
    let mut children = vec![Vec::new(); document.tokens.len()];
    for (position, token) in document.tokens.iter().enumerate() {
        if let Some(head) = token.head.filter(|&head| head != position && !document.is_space(position)) {
            children[head].push(position);
        }
    }
    children
}

/// The nearest token below `top` that has this relation, outside the subtree of `avoided`.
fn find_below(top: usize, relation: &str, avoided: usize, children: &[Vec<usize>], tokens: &[Token]) -> Option<usize> {
    let mut queue = VecDeque::from([top]);
    while let Some(parent) = queue.pop_front() {
        for &child in children[parent].iter().filter(|&&child| child != avoided) {
            if tokens[child].dep.as_deref() == Some(relation) {
                return Some(child);
            }
            queue.push_back(child);
        }
    }
    None
}

/// Starts a sentence at the first token of each tree.
pub(super) fn mark_sentences(tokens: &mut [Token]) {
    // An earlier token of the same tree has visited the root, and all tokens on its way there.
    let mut is_visited = vec![false; tokens.len()];
    for position in 0..tokens.len() {
        let mut ancestor = position;
        let mut is_first = false;
        while !is_visited[ancestor] {
            is_visited[ancestor] = true;
            let head = tokens[ancestor].head.unwrap_or(ancestor);
            is_first = head == ancestor;
            ancestor = head;
        }
        tokens[position].starts_sentence = Some(is_first);
    }
}
