//! The format of Thinc's `Model.to_bytes`: four parallel lists, with an entry for each layer, breadth first.

use rmpv::{Value as Owned, ValueRef};

use super::Saved;
use super::msgpack::{self, field, list, map, named, size, unless_nil};
use crate::layers::layer_norm::own_eps;
use crate::layers::torch_lstm::TorchLstm;
use crate::{Error, Model, Result};

const LISTS: [&str; 4] = ["nodes", "attrs", "params", "shims"];

const PICKLED: &str = "Thinc saves a PyTorchLSTM, and any other framework's layer, as a pickle, \
                       which sinew neither reads nor writes";

/// The kinds of layer that only a name tells apart, without underscores, as Thinc spells some of them.
const NAMED_KINDS: &str = "linear relu clippedlinear dish gelu hardswish hardswishmobilenet mish sigmoid swish tanh \
                           softmax multisoftmax embed hashembed reducesum reducemean reducemax reducefirst reducelast \
                           maxpool2d avgpool2d conv2d convtranspose2d";

/// # Thinc's format
impl Model {
    /// The model as Thinc's `Model.to_bytes` would write it, for Thinc to load into the same layers. The format has no
    /// [ties](Self::tie), so a tied parameter is written in each of its places.
    pub fn to_thinc_bytes(&self) -> Result<Vec<u8>> {
        self.expect_owners()?;
        let mut untied = self.clone();
        untied.untie();
        let (routes, mut lists) = (self.routes(), LISTS.map(|_| Vec::new()));
        for (index, route) in routes.iter().enumerate() {
            let entries =
                write_layer(untied.follow(route), index, &routes).map_err(|error| self.locate(route, error))?;
            lists.iter_mut().zip(entries).for_each(|(list, entry)| list.push(entry));
        }
        msgpack::encode(&map(LISTS.into_iter().zip(lists.map(Owned::Array))))
    }

    /// Loads what Thinc's `Model.to_bytes` or `to_disk` wrote. A file that doesn't fit, in a width or in a
    /// [setting](Self#attributes), is an error, and changes nothing.
    pub fn load_thinc_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        let broken = |error: Error| error.within("not a whole Thinc model");
        let file = msgpack::decode(bytes).map_err(broken)?;
        let lists = LISTS.iter().map(|name| list(field(&file, name)?)).collect::<Result<Vec<_>>>().map_err(broken)?;
        let (routes, count) = (self.routes(), lists[0].len());
        if let Some((name, other)) = LISTS.iter().zip(&lists).find(|(_, list)| list.len() != count) {
            return Err(broken(Error::invalid(format!("it has {count} `nodes`, but {} `{name}`", other.len()))));
        }
        if count != routes.len() {
            // The file lists the layers without their nesting, so the mismatch can't be placed any deeper.
            let [expected, found] = [routes.len(), count].map(|all| all.saturating_sub(1));
            let misfit =
                format!("the saved layer doesn't fit: expected {expected} layers inside, at all depths, found {found}");
            return Err(self.locate(&[], Error::invalid(misfit)));
        }
        self.restore(&routes, |index, layer| {
            expect_kind(layer, &lists[0][index])?;
            read_layer(std::array::from_fn(|list| &lists[list][index]), index, &routes)
        })
    }
}

/// Thinc names a combinator after its children, and users rename layers, so only a known name can be held against one.
fn expect_kind(layer: &Model, node: &ValueRef) -> Result<()> {
    let Ok(ValueRef::String(saved)) = field(node, "name") else { return Ok(()) };
    let saved = saved.as_str().unwrap_or_default();
    let known = |kind: &String| kind.ends_with("activation") || NAMED_KINDS.split(' ').any(|known| known == kind);
    let kind = |name: &str| Some(name.replace('_', "")).filter(known);
    match (kind(layer.name()), kind(saved)) {
        (Some(own), Some(other)) if own != other => {
            Err(Error::invalid(format!("expected {}, found {saved}", layer.name())))
        }
        _ => Ok(()),
    }
}

fn write_layer(layer: &Model, index: usize, routes: &[Vec<usize>]) -> Result<[Owned; 4]> {
    if layer.downcast::<TorchLstm>().is_some() {
        return Err(Error::invalid(PICKLED));
    }
    if layer.has_adapter() {
        return Err(Error::invalid("Thinc would ignore the layer's adapter; call `merge_adapters` first"));
    }
    if let Some(eps) = own_eps(layer) {
        return Err(Error::invalid(format!("Thinc would ignore `eps` = {eps:?}: its LayerNorm always adds 1e-8")));
    }
    let number = |value: Option<usize>| value.map_or(Owned::Nil, Owned::from);
    let target =
        |below: &Vec<usize>| routes.iter().position(|route| route.strip_prefix(&routes[index][..]) == Some(below));
    let node = map([
        ("index", index.into()),
        ("name", layer.name().into()),
        ("dims", map(layer.dims().map(|(name, value)| (name, number(value))))),
        ("refs", map(layer.refs.iter().map(|(name, below)| (&**name, number(below.as_ref().and_then(target)))))),
    ]);
    let attrs =
        layer.attrs().map(|(name, attr)| Ok((name, Owned::Binary(msgpack::encode(&msgpack::write_attr(attr)?)?))));
    let params = layer
        .slots
        .iter()
        .map(|slot| Ok((&*slot.name, slot.value.as_ref().map_or(Ok(Owned::Nil), msgpack::write_tensor)?)));
    Ok([
        node,
        map(attrs.collect::<Result<Vec<_>>>()?),
        map(params.collect::<Result<Vec<_>>>()?),
        Owned::Array(Vec::new()),
    ])
}

fn read_layer([node, attrs, params, shims]: [&ValueRef; 4], index: usize, routes: &[Vec<usize>]) -> Result<Saved> {
    if !list(shims)?.is_empty() {
        return Err(Error::invalid(PICKLED));
    }
    let target = |value: &ValueRef| {
        let target = size(value)?;
        let below = routes.get(target).and_then(|route| route.strip_prefix(&routes[index][..]));
        below.map(<[_]>::to_vec).ok_or_else(|| Error::invalid(format!("node {target} is not inside this layer")))
    };
    Ok(Saved {
        dims: named(field(node, "dims")?, |value| unless_nil(value, size))?,
        refs: named(field(node, "refs")?, |value| unless_nil(value, target))?,
        attrs: named(attrs, |value| msgpack::read_attr(&msgpack::decode(msgpack::bytes(value)?)?))?,
        params: named(params, |value| unless_nil(value, msgpack::read_tensor))?,
    })
}
