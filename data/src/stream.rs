//! Examples that are read as they are needed.

use std::fmt::{self, Debug};

use crate::{Example, Origin, Result};

/// Reads one format.
pub(crate) trait Reader: Send + 'static {
    fn read(&mut self) -> Result<Option<Example>>;

    fn would_wait(&self) -> bool {
        false
    }
}

/// The examples of one source, in order and in level memory.
///
/// A file ends at its first error, since nothing after that can be trusted. A folder goes on with its next file.
pub struct Examples {
    origin: Origin,
    items: Items,
}

enum Items {
    File(Box<dyn Reader>),
    Any(Box<dyn Iterator<Item = Result<Example>> + Send>),
    Ended,
}

impl Examples {
    /// The examples that a reader of your own finds in `origin`.
    pub fn new(origin: Origin, examples: impl Iterator<Item = Result<Example>> + Send + 'static) -> Self {
        Self { origin, items: Items::Any(Box::new(examples.fuse())) }
    }

    pub(crate) fn from_reader(origin: Origin, reader: impl Reader) -> Self {
        Self { origin, items: Items::File(Box::new(reader)) }
    }

    /// The file or folder.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Whether the next example has yet to arrive on a pipe. Answer the earlier ones first: the sender may be waiting.
    pub fn would_wait(&self) -> bool {
        matches!(&self.items, Items::File(reader) if reader.would_wait())
    }

    /// All the examples, or the first error. If they don't fit in memory, that is an error too.
    pub fn read_all(self) -> Result<Vec<Example>> {
        collect(&self.origin.clone(), self)
    }
}

pub(crate) fn collect(origin: &Origin, examples: impl Iterator<Item = Result<Example>>) -> Result<Vec<Example>> {
    let mut all = Vec::new();
    for example in examples {
        let example = example?;
        if all.try_reserve(1).is_err() {
            return Err(origin.error(format!("out of memory after {} examples", all.len())));
        }
        all.push(example);
    }
    Ok(all)
}

impl Iterator for Examples {
    type Item = Result<Example>;

    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.items {
            Items::File(reader) => {
                let item = reader.read().transpose();
                if !matches!(item, Some(Ok(_))) {
                    self.items = Items::Ended;
                }
                item
            }
            Items::Any(examples) => examples.next(),
            Items::Ended => None,
        }
    }
}

impl Debug for Examples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Examples").field("origin", &self.origin).finish_non_exhaustive()
    }
}
