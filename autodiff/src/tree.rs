//! Nested arguments and results.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};

use sinew_ops_core::{DType, Error, Key, Padded, Ragged, Result, Tensor};

use crate::structure::{Exact, Part, Printed, Structure};

/// What a transformed function takes or returns: tensors, nested in tuples, arrays, `Vec`s, `Option`s, maps and your
/// own types.
///
/// Integers, strings and [`Fixed`] values may sit among them. Those aren't traced, and `jit` compiles once for each
/// value. A plain float is no tree, since it would get no gradient: make it a tensor, or say `Fixed(0.5)`.
/// [`tree!`](crate::tree!) implements the trait for a struct.
pub trait Tree: Sized {
    /// Copies `self`, passing every tensor through [`Walker::leaf`] and everything else through [`Walker::fixed`], an
    /// enum's variant too. The order must be the same for equal structures.
    fn walk(&self, walker: &mut Walker) -> Self;

    /// How many tensors each item has, if this is a sequence. [`vmap_axes`](crate::vmap_axes) takes an axis per item.
    fn items(&self) -> Option<Vec<usize>> {
        None
    }
}

/// Implements [`Tree`] for a struct. It doesn't compile unless all fields are listed and are trees.
///
/// ```
/// # use sinew_ops_core::Tensor;
/// struct Affine {
///     weight: Tensor,
///     bias: Option<Tensor>,
/// }
/// sinew_autodiff::tree!(Affine { weight, bias });
/// ```
#[macro_export]
macro_rules! tree {
    ($name:ty { $($field:tt),* $(,)? }) => {
        impl $crate::Tree for $name {
            fn walk(&self, walker: &mut $crate::Walker) -> Self {
                Self { $($field: $crate::Tree::walk(&self.$field, walker)),* }
            }
        }
    };
}

/// Takes a [`Tree`] apart, or puts other tensors in it.
#[derive(Default)]
pub struct Walker {
    found: Flat,
    replacements: Option<std::vec::IntoIter<Tensor>>,
}

impl Walker {
    /// Visits a tensor, and returns the one to put in its place.
    pub fn leaf(&mut self, tensor: &Tensor) -> Tensor {
        match &mut self.replacements {
            Some(replacements) => replacements.next().unwrap_or_else(|| tensor.clone()),
            None => {
                self.found.leaves.push(tensor.clone());
                tensor.clone()
            }
        }
    }

    /// Visits a value that is part of the tree's structure, and returns a copy. It is compared as a [`Fixed`] is.
    pub fn fixed<T: Any + Clone + Debug + PartialEq + Send + Sync>(&mut self, value: &T) -> T {
        self.note(|| Printed(value.clone()));
        value.clone()
    }

    /// [`fixed`](Self::fixed) for a value that `==` tells from all others.
    fn exact<T: Any + Clone + Eq + Send + Sync>(&mut self, value: &T) -> T {
        self.note(|| Exact(value.clone()));
        value.clone()
    }

    fn note<P: Part>(&mut self, part: impl FnOnce() -> P) {
        if self.replacements.is_none() {
            self.found.structure.push(part());
        }
    }
}

/// A tree's tensors in order, and all else about it.
#[derive(Default)]
pub(crate) struct Flat {
    pub(crate) leaves: Vec<Tensor>,
    pub(crate) structure: Structure,
}

pub(crate) fn flatten(tree: &impl Tree) -> Flat {
    let mut walker = Walker::default();
    tree.walk(&mut walker);
    walker.found
}

/// A tree like `template` that holds `leaves`.
pub(crate) fn rebuild<T: Tree>(template: &T, leaves: Vec<Tensor>) -> T {
    template.walk(&mut Walker { found: Flat::default(), replacements: Some(leaves.into_iter()) })
}

/// The tensors of `tree`, which must have the structure of `like`.
pub(crate) fn leaves_like<T: Tree>(op: &str, argument: &str, tree: &T, like: &T) -> Result<Vec<Tensor>> {
    let (found, expected) = (flatten(tree), flatten(like));
    if found.leaves.len() != expected.leaves.len() {
        return Err(Error::argument(
            op,
            argument,
            format_args!("{} tensors", expected.leaves.len()),
            found.leaves.len(),
        ));
    }
    if !found.structure.matches(&expected.structure) {
        let got = format_args!("other lengths, keys or fixed values");
        return Err(Error::argument(op, argument, "the structure of the value that it belongs to", got));
    }
    Ok(found.leaves)
}

/// The tensors of a tree, in order. Those of a map are in the order of their keys.
pub fn leaves(tree: &impl Tree) -> Vec<Tensor> {
    flatten(tree).leaves
}

/// A tree like the given ones, whose every tensor is `function` of theirs at that place.
///
/// ```
/// # use sinew_ops_core::Tensor;
/// # let one = Tensor::new(1.0f32, sinew_ops_cpu::cpu())?;
/// # let (params, grads) = (vec![one.clone()], vec![one]);
/// let stepped = sinew_autodiff::map_leaves([&params, &grads], |[param, grad]| param - grad * 0.25)?;
/// # assert_eq!(stepped[0].item::<f32>()?, 0.75);
/// # Ok::<(), sinew_ops_core::Error>(())
/// ```
pub fn map_leaves<T: Tree, const N: usize>(
    trees: [&T; N],
    mut function: impl FnMut([&Tensor; N]) -> Result<Tensor>,
) -> Result<T> {
    const { assert!(N > 0, "at least one tree is needed") };
    let all =
        trees.iter().map(|tree| leaves_like("map_leaves", "trees", *tree, trees[0])).collect::<Result<Vec<_>>>()?;
    let mapped = (0..all[0].len()).map(|leaf| function(std::array::from_fn(|tree| &all[tree][leaf])));
    Ok(rebuild(trees[0], mapped.collect::<Result<_>>()?))
}

/// Makes a value a static argument: `jit` compiles once for each value.
///
/// Two values are the same if they are equal and `Debug` prints them alike. So 0.0 is not -0.0, wherever it sits in
/// the value, and NaN is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fixed<T>(pub T);

impl<T: Any + Clone + Debug + PartialEq + Send + Sync> Tree for Fixed<T> {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.fixed(self)
    }
}

impl Tree for Tensor {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.leaf(self)
    }
}

impl Tree for Key {
    fn walk(&self, walker: &mut Walker) -> Self {
        Self::from_tensor(walker.leaf(self.as_tensor()))
    }
}

/// The lengths are part of the structure. To `vmap` over batches that share them, map over their stacked data.
impl Tree for Ragged {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.exact(self.lengths());
        self.with_data_unchecked(walker.leaf(self.data()))
    }
}

/// The lengths and indices are part of the structure.
impl Tree for Padded {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.exact(&(self.lengths().clone(), self.indices().to_vec()));
        self.with_data_unchecked(walker.leaf(self.data()))
    }
}

macro_rules! fixed {
    ($($ty:ty),*) => {
        $(impl Tree for $ty {
            fn walk(&self, walker: &mut Walker) -> Self {
                walker.exact(self)
            }
        })*
    };
}
fixed!(bool, u8, i32, u32, i64, u64, isize, usize, String, &'static str, DType);

macro_rules! tuples {
    ($(($($item:ident $position:tt),*))*) => {$(
        impl<$($item: Tree),*> Tree for ($($item,)*) {
            fn walk(&self, walker: &mut Walker) -> Self {
                ($(self.$position.walk(walker),)*)
            }

            fn items(&self) -> Option<Vec<usize>> {
                Some(vec![$(leaves(&self.$position).len()),*])
            }
        }
    )*};
}
tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

impl Tree for () {
    fn walk(&self, _: &mut Walker) {}
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn walk(&self, walker: &mut Walker) -> Self {
        self.each_ref().map(|item| item.walk(walker))
    }

    fn items(&self) -> Option<Vec<usize>> {
        Some(self.iter().map(|item| leaves(item).len()).collect())
    }
}

impl<T: Tree> Tree for Vec<T> {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.exact(&self.len());
        self.iter().map(|item| item.walk(walker)).collect()
    }

    fn items(&self) -> Option<Vec<usize>> {
        Some(self.iter().map(|item| leaves(item).len()).collect())
    }
}

impl<T: Tree> Tree for Option<T> {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.exact(&self.is_some());
        self.as_ref().map(|item| item.walk(walker))
    }
}

impl<T: Tree> Tree for Box<T> {
    fn walk(&self, walker: &mut Walker) -> Self {
        Self::new((**self).walk(walker))
    }
}

impl<K: Any + Clone + Ord + Send + Sync, T: Tree> Tree for BTreeMap<K, T> {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.exact(&self.len());
        self.iter().map(|(key, item)| (walker.exact(key), item.walk(walker))).collect()
    }
}

impl<K: Any + Clone + Ord + Hash + Send + Sync, T: Tree, S: BuildHasher + Default> Tree for HashMap<K, T, S> {
    fn walk(&self, walker: &mut Walker) -> Self {
        walker.exact(&self.len());
        let sorted: BTreeMap<_, _> = self.iter().collect();
        sorted.into_iter().map(|(key, item)| (walker.exact(key), item.walk(walker))).collect()
    }
}
