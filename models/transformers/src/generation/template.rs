//! A model's chat template, rendered as transformers renders it.
//!
//! A template is a stranger's program. It has no loader, so it reaches no file, and its steps and memory are limited.

use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use serde::Deserialize;
use serde_json::Map;
use sinew_registry::{Error, Json, Result};

use super::tojson::tojson;
use crate::folder::{Folder, Settings};

/// The fuel for any template, and more for each byte of its variables. A unit pays for a step or for 64 bytes.
const FUEL: u64 = 200_000;
const FUEL_PER_BYTE: u64 = 50;

pub(super) struct Template {
    /// It is parsed when it is used, so that a broken one leaves plain prompts working.
    source: String,
    /// The file that it came from.
    place: String,
    /// The variables that a caller need not give.
    defaults: Map<String, Json>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a template, or a list of them with their names")]
enum Stated {
    One(String),
    Several(Vec<Named>),
}

#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

impl Template {
    /// `class` is the tokenizer's Python class, unless `tokenizer_config.json` names one.
    pub(super) fn read(folder: &Folder, class: &str) -> Result<Option<Self>> {
        const CONFIG: &str = "tokenizer_config.json";
        const FILE: &str = "chat_template.jinja";
        let config = folder.optional_settings(CONFIG)?;
        let (source, place) = if folder.has(FILE)? {
            (folder.parse(FILE, |source| Ok(source.to_owned()))?, folder.place(FILE))
        } else {
            let source = match config.get("chat_template")? {
                None => return Ok(None),
                Some(Stated::One(source)) => source,
                Some(Stated::Several(all)) => {
                    let default = all.into_iter().find(|named| named.name == "default");
                    default.ok_or_else(|| config.error("chat_template", "none is named `default`"))?.template
                }
            };
            (source, format!("{}: `chat_template`", folder.place(CONFIG)))
        };
        let mut defaults = special_tokens(folder, &config, &config.get_or::<String>("tokenizer_class", class)?)?;
        defaults.extend(["tools", "documents"].map(|name| (name.to_owned(), Json::Null)));
        defaults.insert("add_generation_prompt".into(), false.into());
        // Jinja reads any end of a line as a newline.
        let source = without_generation_tags(source.replace("\r\n", "\n"));
        Ok(Some(Self { source, place, defaults }))
    }

    pub(super) fn render(&self, variables: &Json) -> Result<String> {
        let Some(given) = variables.as_object() else {
            return Err(Error::argument("render_chat", "variables", "an object", variables));
        };
        let size = variables.to_string().len();
        let mut variables = self.defaults.clone();
        variables.extend(given.clone());

        let rendered = environment(FUEL + FUEL_PER_BYTE * size as u64)
            .and_then(|environment| environment.render_named_str("the chat template", &self.source, Serde(&variables)));
        rendered.map_err(|error| explain(&error).within(&self.place))
    }
}

fn environment<'source>(fuel: u64) -> Result<Environment<'source>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_fuel(Some(fuel));
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", tojson);
    environment.add_function("raise_exception", |message: String| {
        Err::<String, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_function("strftime_now", |format: String| {
        let mut text = String::new();
        let unknown =
            |_| minijinja::Error::new(ErrorKind::InvalidOperation, format!("{format:?} is no format of dates"));
        write!(text, "{}", chrono::Local::now().format(&format)).map_err(unknown).map(|()| text)
    });
    Ok(environment)
}

fn explain(error: &minijinja::Error) -> Error {
    match error.kind() {
        ErrorKind::OutOfFuel => Error::invalid("the chat template takes too many steps or too much memory"),
        _ => Error::invalid(error),
    }
}

/// These tags of transformers only mark the replies, and render what they hold.
fn without_generation_tags(mut source: String) -> String {
    for (tag, plain) in [("generation", "if true"), ("endgeneration", "endif")] {
        for open in ["{%", "{%-"] {
            for close in ["%}", "-%}"] {
                source = source.replace(&format!("{open} {tag} {close}"), &format!("{open} {plain} {close}"));
            }
        }
    }
    source
}

/// The text of each, by names such as `bos_token`.
fn special_tokens(folder: &Folder, config: &Settings, class: &str) -> Result<Map<String, Json>> {
    const END: Option<&str> = Some("<|endoftext|>");
    let of_class = match class.trim_end_matches("Fast") {
        "GPT2Tokenizer" => [END, END, END, None],
        "LlamaTokenizer" => [Some("<s>"), Some("</s>"), Some("<unk>"), None],
        "Qwen2Tokenizer" => [None, END, END, END],
        _ => [None; 4],
    };
    let older = folder.optional_settings("special_tokens_map.json")?;
    let mut tokens = Map::new();
    for (name, default) in ["bos_token", "eos_token", "unk_token", "pad_token"].into_iter().zip(of_class) {
        let stated = config.get::<Json>(name)?.or(older.get(name)?).or(default.map(Json::from));
        // A token is its text, or an object that also says how it is matched.
        tokens.extend(stated.map(|token| (name.to_owned(), token.get("content").unwrap_or(&token).clone())));
    }
    Ok(tokens)
}
