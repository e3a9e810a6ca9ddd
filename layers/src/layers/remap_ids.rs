//! Looking up strings and numbers in a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use sinew_ops_core::{DType, Tensor};

use super::embed::column_of;
use crate::setting::Setting;
use crate::{Attr, AttrKey, Error, FromAttr, Layer, Model, Pass, Result, Value};

type Table = Arc<BTreeMap<AttrKey, Attr>>;

const TABLE: Setting = Setting::of::<Option<Table>>("mapping_table");
const DEFAULT: Setting = Setting::of::<f64>("default");
const COLUMN: Setting = Setting::of::<Option<isize>>("column").or(|| Attr::None);
const DTYPE: Setting = Setting::of::<String>("dtype").or(|| "i".into());

/// Holds the table if that is not an attribute. Thinc never saves that of `premap_ids`, and could not load one.
struct RemapIds(Option<Table>);

impl Layer for RemapIds {
    fn forward(&self, x: &Value, pass: &Pass) -> Result<Value> {
        let model = pass.model();
        let (table, default) = (self.table(model)?, pass.attr::<Attr>("default")?);
        let keys = keys_of(x, pass.attr("column")?)?;
        let found = keys.iter().map(|key| key.as_ref().and_then(|key| table.get(key)).unwrap_or(&default));
        let shape = [keys.len(), 1];
        let ids = match dtype(model)? {
            DType::I32 => Tensor::from_vec(read::<i32>(found)?, shape, pass.device()),
            DType::U32 => Tensor::from_vec(read::<u32>(found)?, shape, pass.device()),
            DType::I64 => Tensor::from_vec(read::<i64>(found)?, shape, pass.device()),
            DType::U64 => Tensor::from_vec(read::<u64>(found)?, shape, pass.device()),
            float => Tensor::from_vec(read::<f64>(found)?, shape, pass.device())?.cast(float),
        };
        ids.map(Value::Array)
    }

    fn check(&self, model: &Model) -> Result<()> {
        dtype(model).map(drop)
    }

    fn keeps_width(&self, _: &Model) -> bool {
        false
    }

    fn needs_plain_rows(&self) -> bool {
        true
    }
}

impl RemapIds {
    fn table(&self, model: &Model) -> Result<Table> {
        let Some(table) = &self.0 else {
            let unset = || Error::invalid("there is no `mapping_table`: give one, or load the model");
            return model.attr::<Option<Table>>("mapping_table")?.ok_or_else(unset);
        };
        Ok(table.clone())
    }
}

fn read<'a, T: FromAttr>(values: impl Iterator<Item = &'a Attr>) -> Result<Vec<T>> {
    let unfit = |value| Error::argument("remap_ids", "mapping_table", T::EXPECTED, value);
    values.map(|value| T::from_attr(value).ok_or_else(|| unfit(value))).collect()
}

/// The attribute holds one of NumPy's names.
fn dtype(model: &Model) -> Result<DType> {
    let name: Arc<str> = model.attr("dtype")?;
    Ok(match &*name {
        "i" | "int32" => DType::I32,
        "l" | "int64" => DType::I64,
        "uint32" => DType::U32,
        "uint64" => DType::U64,
        "f" | "float32" => DType::F32,
        "d" | "float64" => DType::F64,
        _ => {
            return Err(Error::argument(
                model.name(),
                "dtype",
                "i, f, int32, int64, uint32, uint64, float32 or float64",
                name,
            ));
        }
    })
}

/// `None` stands for a fraction, which no table holds.
fn keys_of(x: &Value, column: Option<isize>) -> Result<Vec<Option<AttrKey>>> {
    let key = |item: &Value| match item {
        Value::Text(text) => Ok(Some(AttrKey::Text(text.clone()))),
        Value::Array(number) if number.rank() == 0 && number.dtype().is_float() => {
            let number = number.concrete("remap_ids")?.cast(DType::F64)?.item::<f64>()?;
            Ok((number.fract() == 0.0).then_some(AttrKey::Int(number as i128)))
        }
        Value::Array(id) if id.rank() == 0 => Ok(host_ids("remap_ids", &id.unsqueeze(0)?)?.pop().map(AttrKey::Int)),
        _ => Err(item.mismatch("a string or a scalar")),
    };
    let ids = match (x, column) {
        (Value::List(items), _) => return items.iter().map(key).collect(),
        (Value::Array(ids), Some(column)) => column_of(ids, column)?,
        (Value::Array(ids), None) => ids.clone(),
        _ => return Err(x.mismatch("a list of strings or an array of ids")),
    };
    Ok(host_ids("remap_ids", &ids)?.into_iter().map(|id| Some(AttrKey::Int(id))).collect())
}

/// Reads a vector of ids of any integer dtype.
pub(crate) fn host_ids(op: &str, ids: &Tensor) -> Result<Vec<i128>> {
    if ids.rank() != 1 || !ids.dtype().is_integer() {
        return Err(Error::argument(op, "ids", "a vector of integers", ids.meta()));
    }
    let ids = ids.concrete(op)?;
    Ok(match ids.dtype() {
        DType::U64 => ids.to_vec::<u64>()?.into_iter().map(i128::from).collect(),
        _ => ids.cast(DType::I64)?.to_vec::<i64>()?.into_iter().map(i128::from).collect(),
    })
}

fn table_of<K: Into<AttrKey>>(entries: impl IntoIterator<Item = (K, i64)>) -> Table {
    Arc::new(entries.into_iter().map(|(key, id)| (key.into(), id.into())).collect())
}

/// Looks up each item in `table`, or gives it `default`, as an `[items, 1]` array of `i32`. The input is a list of
/// strings and scalars, a vector of ids, or a matrix with the ids in `column`. The table is saved with the model.
pub fn remap_ids<K: Into<AttrKey>>(
    table: impl IntoIterator<Item = (K, i64)>,
    default: i64,
    column: impl Into<Option<isize>>,
) -> Model {
    let model = Model::built_in("remap_ids", RemapIds(None), &[TABLE, DEFAULT, COLUMN, DTYPE])
        .with_data_attr("mapping_table", Attr::Map(table_of(table)));
    model.with_attr("default", default).with_attr("column", column.into())
}

/// [`remap_ids`] as in Thinc's first version: it has no column, and takes NumPy's name of the output's `dtype`.
pub fn remap_ids_v1<K: Into<AttrKey>>(table: impl IntoIterator<Item = (K, i64)>, default: i64, dtype: &str) -> Model {
    let model = Model::built_in("remap_ids", RemapIds(None), &[TABLE, DEFAULT, COLUMN, DTYPE])
        .with_data_attr("mapping_table", Attr::Map(table_of(table)));
    model.with_attr("dtype", dtype).with_attr("default", default)
}

/// [`remap_ids`] for a table of integers that is not saved with the model.
pub fn premap_ids<K: Into<AttrKey>>(
    table: impl IntoIterator<Item = (K, i64)>,
    default: i64,
    column: impl Into<Option<isize>>,
) -> Model {
    let model = Model::built_in("premap_ids", RemapIds(Some(table_of(table))), &[DEFAULT, COLUMN, DTYPE]);
    model.with_attr("default", default).with_attr("column", column.into())
}
