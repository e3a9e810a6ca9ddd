//! Registered functions, and the macro that writes them.

use std::any::Any;
use std::sync::Arc;

use crate::config::{POSITIONAL, Table, join, literal};
use crate::resolve::Builder;
use crate::{Argument, Error, Json, Registered, Result};

/// Adds functions to a [`Registry`](crate::Registry), replacing any of the same table and name.
///
/// Each looks like a Rust function with a quoted, versioned name. Its arguments are [`Argument`]s, named as configs
/// name them, with defaults written as configs write them. A first argument `*name: T` gathers the section's `*`
/// entries into a `Vec<T>`; that `T` is one word. The body gives a `Result` of a [`Registered`] type, and the doc
/// comment goes into [`Registry::reference`](crate::Registry::reference).
///
/// ```
/// use sinew_registry::prelude::*;
///
/// let mut registry = Registry::new();
/// register! { registry,
///     /// Halves the rate every so many steps.
///     "halving.v1"(rate: f64, every: u64 = 100) -> Schedule {
///         Ok(Schedule::from_fn(move |step| rate * 0.5f64.powf((step / every.max(1)) as f64)))
///     }
///     /// The sum of other schedules.
///     "sum.v1"(*terms: Schedule) -> Schedule {
///         Ok(Schedule::from_fn(move |step| terms.iter().map(|term| term.at(step)).sum()))
///     }
/// }
/// let config: Config = "[rate]\n@schedules = \"halving.v1\"\nrate = 8".parse()?;
/// assert_eq!(registry.build::<Schedule>(&config, "rate")?.at(200), 2.0);
/// # Ok::<(), sinew_registry::Error>(())
/// ```
///
/// To register a family in a loop, give a variable for the name and `#[doc = variable]` for the comment. The body
/// captures by move.
#[macro_export]
macro_rules! register {
    ($registry:expr, $(
        $(#[doc = $doc:expr])*
        $($name:literal)? $($name_variable:ident)?
        ($(*$rest:ident: $rest_type:ident)? $(,)? $($argument:ident: $type:ty $(= $default:expr)?),* $(,)?)
            -> $output:ty $body:block
    )+) => {{$(
        $registry.add($crate::Function::new(
            <$output as $crate::Registered>::TABLE,
            &$($name)? $($name_variable)?,
            &[$(&$doc),*],
            vec![
                $($crate::Parameter::new::<::std::vec::Vec<$rest_type>>("*", &[]),)?
                $($crate::Parameter::new::<$type>(stringify!($argument), &[$(stringify!($default))?])),*
            ],
            ::std::sync::Arc::new(move |call| {
                $(#[allow(non_snake_case)] let $rest = call.positional::<$rest_type>()?;)?
                $(#[allow(non_snake_case)] let $argument = call.named::<$type>(stringify!($argument))?;)*
                call.run::<$output>(|| $body)
            }),
        ));
    )+}};
}

type Body = Arc<dyn Fn(&Call) -> Result<Box<dyn Any + Send>> + Send + Sync>;

/// A function that configs can name. [`register!`] builds one from a signature and a body.
#[derive(Clone)]
pub struct Function {
    pub(crate) table: &'static str,
    pub(crate) name: String,
    pub(crate) summary: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) body: Body,
}

impl Function {
    /// The function `name` in a [`table`](Registered::TABLE). `doc` is the lines of its summary, and `body` ends in
    /// [`Call::run`].
    pub fn new(table: &'static str, name: &str, doc: &[&str], parameters: Vec<Parameter>, body: Body) -> Self {
        let summary = doc.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ");
        Self { table, name: name.to_owned(), summary, parameters, body }
    }
}

/// One argument in a function's signature.
#[derive(Clone)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) expected: fn() -> String,
    pub(crate) default: Option<Json>,
}

impl Parameter {
    /// An argument of type `T`. `default` holds its default as a config writes it, if it has one.
    pub fn new<T: Argument>(name: &'static str, default: &[&str]) -> Self {
        Self { name: unraw(name), expected: T::expected, default: default.first().map(|text| literal(text)) }
    }
}

/// The arguments that one filled section gives its function.
pub struct Call<'a> {
    pub(crate) builder: Builder<'a>,
    pub(crate) path: &'a str,
    pub(crate) section: &'a Table,
}

impl Call<'_> {
    /// The argument of this name, built if it names a function.
    pub fn named<T: Argument>(&self, name: &str) -> Result<T> {
        let name = unraw(name);
        self.builder.read(join(self.path, name), self.section.get(name).unwrap_or(&Json::Null))
    }

    /// The `*` arguments: a list, or subsections in the order written.
    pub fn positional<T: Argument>(&self) -> Result<Vec<T>> {
        let path = join(self.path, POSITIONAL);
        match self.section.get(POSITIONAL) {
            None => Ok(Vec::new()),
            Some(Json::Object(items)) => {
                items.iter().map(|(key, item)| self.builder.read(join(&path, key), item)).collect()
            }
            Some(list) => self.builder.read(path, list),
        }
    }

    /// The result of `body`, or its error with the section's file and line.
    pub fn run<T: Registered>(&self, body: impl FnOnce() -> Result<T>) -> Result<Box<dyn Any + Send>> {
        match body() {
            Ok(built) => Ok(Box::new(built)),
            Err(error) => Err(self.locate(error)),
        }
    }

    fn locate(&self, error: Error) -> Error {
        self.builder.config.locate(self.path, error.within(format!("[{}]", self.path)))
    }
}

fn unraw(name: &str) -> &str {
    name.trim_start_matches("r#")
}
