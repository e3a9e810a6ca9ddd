//! Layers whose children lie at a checkpoint's dotted paths, such as `attention.self.query`.

use sinew_registry::prelude::*;

use super::Linear;

/// A layer that computes `forward` from its `parts`, which know their own sizes.
pub(crate) fn assemble<'a>(
    name: &'static str,
    parts: impl IntoIterator<Item = (&'a str, Model)>,
    forward: impl Fn(&Value, &Pass) -> Result<Value> + Send + Sync + 'static,
) -> Model {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    let mut model = Model::new(name, Assembly(Box::new(forward)));
    for (path, part) in parts {
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        match groups.iter_mut().find(|(name, _)| *name == first) {
            Some((_, members)) => members.push((rest, part)),
            None => groups.push((first, vec![(rest, part)])),
        }
    }
    for (name, mut members) in groups {
        let child = if members[0].0.is_empty() { members.remove(0).1 } else { group(members) };
        model = model.with_child(child.named(name.to_owned()));
    }
    model
}

fn group(members: Vec<(&str, Model)>) -> Model {
    assemble("group", members, |_, _| Err(Error::invalid("a group only names its layers; run the one that holds it")))
}

type Forward = dyn Fn(&Value, &Pass) -> Result<Value> + Send + Sync;

struct Assembly(Box<Forward>);

impl Layer for Assembly {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        self.0(x, pass)
    }

    /// The sample is not what the parts are given, and they don't need one.
    fn init(&self, model: &mut Model, init: &mut Init) -> Result<()> {
        (0..model.children().len()).try_for_each(|index| init.child(model, index, None, None))
    }
}

/// Runs the parts of an [assembled](assemble) layer.
pub(crate) trait Parts<'a> {
    fn part(&self, path: &str) -> Result<Pass<'a>>;

    fn call(&self, path: &str, x: &Tensor) -> Result<Tensor> {
        self.part(path)?.forward(&x.into())?.array().cloned()
    }

    /// What each of several parts gives for the same `x`.
    fn call_each<const N: usize>(&self, paths: [&str; N], x: &Tensor) -> Result<[Tensor; N]> {
        let parts = paths.iter().map(|path| self.part(path)).collect::<Result<Vec<_>>>()?;
        let outputs = match Linear::together(&parts, x)? {
            Some(outputs) => outputs,
            None => parts.iter().map(|part| part.forward(&x.into())?.array().cloned()).collect::<Result<_>>()?,
        };
        Ok(outputs.try_into().expect("each part has an output"))
    }

    /// The rows of a `table`, which may be stored in fewer bits, in the dtype of the layer `norm`.
    fn embed(&self, table: &str, ids: &Tensor, norm: &str) -> Result<Tensor> {
        self.call(table, ids)?.cast(self.part(norm)?.param("G")?.dtype())
    }

    /// `residual` plus the output of a [`Linear`].
    fn call_adding(&self, path: &str, x: &Tensor, residual: &Tensor) -> Result<Tensor> {
        self.part(path)?.forward(&Value::Tuple(vec![x.into(), residual.into()]))?.array().cloned()
    }
}

impl<'a> Parts<'a> for Pass<'a> {
    fn part(&self, path: &str) -> Result<Pass<'a>> {
        path.split('.').try_fold(*self, |pass, name| pass.child_named(name))
    }
}
