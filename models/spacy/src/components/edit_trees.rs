//! Edit trees, each a way to turn words into lemmas, such as "drop `ge` in front and replace the last `t` with `en`".

use std::path::Path;

use rmpv::Value;
use sinew_ops_core::{Error, Result};

use crate::msgpack::{self, items, number};
use crate::vocabulary::strings_of;
use crate::{HashMap, HashSet};

/// Trees share their branches, so a short file could describe one of any size. A word's has fewer nodes than letters.
const MAX_NODES: usize = 1000;

/// Stands for a branch that is not there.
const NO_TREE: u64 = u32::MAX as u64;

pub(super) struct EditTrees {
    /// A tree's branches come before it.
    trees: Vec<Tree>,
    strings: HashMap<u64, String>,
}

enum Tree {
    /// Keeps the middle of a word, and hands its ends to other trees.
    Keep { prefix: Branch, suffix: Branch },
    /// Fits only one string, and replaces it. Both are given by their ids.
    Replace { old: u64, new: u64 },
}

struct Branch {
    chars: usize,
    tree: Option<usize>,
}

impl EditTrees {
    pub(super) fn load(path: &Path, strings_path: &Path) -> Result<Self> {
        let trees = msgpack::read(path, |file| {
            let trees = items(&file["trees"], "`trees`")?.iter().map(Tree::read).collect::<Result<Vec<_>>>()?;
            check_branches(&trees).map(|()| trees)
        })?;
        let ids: HashSet<u64> = trees.iter().flat_map(Tree::string_ids).flatten().collect();
        let strings = strings_of(&ids, strings_path)?;
        if strings.len() < ids.len() {
            return Err(Error::invalid("it lacks strings that the edit trees use").within(strings_path.display()));
        }
        Ok(Self { trees, strings })
    }

    pub(super) fn len(&self) -> usize {
        self.trees.len()
    }

    /// The lemma, if the tree fits the word.
    pub(super) fn apply(&self, tree: usize, word: &str) -> Option<String> {
        let mut lemma = String::new();
        self.append(tree, word, &mut lemma)?;
        Some(lemma)
    }

    fn append(&self, tree: usize, word: &str, lemma: &mut String) -> Option<()> {
        match &self.trees[tree] {
            Tree::Replace { old, new } => (self.strings[old] == word).then(|| lemma.push_str(&self.strings[new])),
            Tree::Keep { prefix, suffix } => {
                let kept = word.chars().count().checked_sub(prefix.chars.checked_add(suffix.chars)?)?;
                let (start, rest) = split_after(word, prefix.chars);
                let (middle, end) = split_after(rest, kept);
                prefix.tree.map_or(Some(()), |tree| self.append(tree, start, lemma))?;
                lemma.push_str(middle);
                suffix.tree.map_or(Some(()), |tree| self.append(tree, end, lemma))
            }
        }
    }
}

impl Tree {
    fn read(tree: &Value) -> Result<Self> {
        let field = |name: &str| number(&tree[name], name);
        if tree["prefix_len"].is_nil() {
            return Ok(Self::Replace { old: field("orig")?, new: field("subst")? });
        }
        let branch = |length: &str, tree: &str| -> Result<Branch> {
            let tree = Some(field(tree)?).filter(|&tree| tree != NO_TREE);
            Ok(Branch { chars: field(length)? as usize, tree: tree.map(|tree| tree as usize) })
        };
        Ok(Self::Keep { prefix: branch("prefix_len", "prefix_tree")?, suffix: branch("suffix_len", "suffix_tree")? })
    }

    fn string_ids(&self) -> Option<[u64; 2]> {
        if let Self::Replace { old, new } = self { Some([*old, *new]) } else { None }
    }
}

fn check_branches(trees: &[Tree]) -> Result<()> {
    let mut sizes = Vec::new();
    for (index, tree) in trees.iter().enumerate() {
        let mut size = 1;
        if let Tree::Keep { prefix, suffix } = tree {
            for branch in prefix.tree.into_iter().chain(suffix.tree) {
                let misplaced =
                    || Error::invalid(format_args!("tree {index} has a branch that does not come before it"));
                size += *sizes.get(branch).ok_or_else(misplaced)?;
            }
        }
        if size > MAX_NODES {
            return Err(Error::invalid(format_args!("tree {index} is past the limit of {MAX_NODES} nodes")));
        }
        sizes.push(size);
    }
    Ok(())
}

fn split_after(text: &str, chars: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(chars).map_or(text.len(), |(start, _)| start))
}
