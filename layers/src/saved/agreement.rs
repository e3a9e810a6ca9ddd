//! Whether a file's attributes agree with a layer's.

use crate::model::put;
use crate::{Attr, Error, Model, Result};

impl Model {
    /// Takes the data among the `saved` attributes. A setting that differs is an error.
    pub(super) fn restore_attrs(&mut self, saved: Vec<(String, Attr)>) -> Result<()> {
        let optional = self.settings.unwrap_or_default().iter().filter(|setting| setting.default.is_some());
        for setting in optional.filter(|setting| saved.iter().all(|(name, _)| name != setting.name)) {
            self.expect_setting(setting.name, &Attr::None)?;
        }
        for (name, value) in saved {
            if self.takes_from_file(&name) {
                self.put_data(name.into(), value);
            } else {
                self.expect_setting(&name, &value)?;
                put(&mut self.attrs, name.into(), value);
            }
        }
        Ok(())
    }

    /// That is declared data, what the layer knows nothing of, and a custom layer's tables and unset attributes.
    fn takes_from_file(&self, name: &str) -> bool {
        match self.attr::<Attr>(name) {
            Err(_) => true,
            Ok(Attr::None | Attr::Map(_)) if self.settings.is_none() => true,
            Ok(_) => self.data_attrs.iter().any(|data| data == name),
        }
    }

    fn expect_setting(&self, name: &str, saved: &Attr) -> Result<()> {
        if self.takes_from_file(name) {
            return Ok(());
        }
        let default = self.default_attr(name).filter(|_| *saved == Attr::None);
        expect_same(name, &self.attr(name)?, default.as_ref().unwrap_or(saved))
    }
}

pub(super) fn expect_same(name: &str, own: &Attr, saved: &Attr) -> Result<()> {
    if same(own, saved) {
        return Ok(());
    }
    Err(Error::invalid(format!("`{name}` is {} here, but {} in the file", describe(own), describe(saved))))
}

/// Numbers match by value, and fractions as `f32`, which is all that some writers keep.
fn same(a: &Attr, b: &Attr) -> bool {
    match (a, b) {
        (&Attr::Float(a), &Attr::Float(b)) => a as f32 == b as f32 || (a.is_nan() && b.is_nan()),
        (&Attr::Float(float), &Attr::Int(int)) | (&Attr::Int(int), &Attr::Float(float)) => float == int as f64,
        (Attr::List(a), Attr::List(b)) => a.len() == b.len() && a.iter().zip(&b[..]).all(|(a, b)| same(a, b)),
        _ => a == b,
    }
}

fn describe(attr: &Attr) -> String {
    const LISTED: usize = 16;
    match attr {
        Attr::None => "unset".to_owned(),
        Attr::Bool(flag) => flag.to_string(),
        Attr::Int(number) => number.to_string(),
        Attr::Float(number) => format!("{number:?}"),
        Attr::Text(text) => format!("{text:?}"),
        Attr::Bytes(bytes) => format!("{} bytes", bytes.len()),
        Attr::List(items) if items.len() > LISTED => format!("a list of {}", items.len()),
        Attr::List(items) => format!("[{}]", items.iter().map(describe).collect::<Vec<_>>().join(", ")),
        Attr::Map(table) => format!("a table of {}", table.len()),
    }
}
