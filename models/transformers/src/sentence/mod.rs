//! The modules of sentence-transformers, which make one vector of a text's tokens.

mod pooling;

use serde::Deserialize;
use sinew_registry::json;
use sinew_registry::layers::{Activation, chain};
use sinew_registry::prelude::*;

use self::pooling::Pooling;
use crate::folder::{CONFIG, Folder, Settings};
use crate::layers::{Linear, Parts, assemble};

pub(crate) const MODULES: &str = "modules.json";

/// What `modules.json` lists. A folder without it has an encoder alone.
#[derive(Default)]
pub(crate) struct Modules {
    /// The subfolder of the encoder, which is usually empty.
    pub(crate) encoder_path: String,
    /// Those after the encoder.
    others: Vec<Module>,
    is_listed: bool,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

impl Module {
    /// The name of its class, whichever version's package that lay in.
    fn class(&self) -> Option<&str> {
        self.r#type.strip_prefix("sentence_transformers.")?.rsplit('.').next()
    }
}

impl Modules {
    pub(crate) fn read(folder: &Folder) -> Result<Self> {
        if !folder.has(MODULES)? {
            return Ok(Self::default());
        }
        let mut modules: Vec<Module> = folder.json(MODULES)?;
        let refuse = |problem: &str| {
            let known = "expected Transformer, then Pooling, then any of Dense and Normalize";
            Error::invalid(format!("{problem}; {known}")).within(folder.place(MODULES))
        };
        for (index, module) in modules.iter().enumerate() {
            match (index, module.class()) {
                (0, Some("Transformer")) | (1, Some("Pooling")) | (2.., Some("Dense" | "Normalize")) => {}
                _ => return Err(refuse(&format!("module {index}, {}, is not implemented", module.r#type))),
            }
        }
        if modules.is_empty() {
            return Err(refuse("there are no modules"));
        }
        Ok(Self { encoder_path: modules.remove(0).path, others: modules, is_listed: true })
    }

    /// A file of sentence-transformers, which counts only beside the list of modules.
    pub(crate) fn settings(&self, folder: &Folder, file: &str) -> Result<Settings> {
        if self.is_listed { folder.optional_settings(file) } else { Ok(Settings::empty(file.into())) }
    }

    /// Whether the folder says how to make a vector of the tokens.
    pub(crate) fn has_pooling(&self) -> bool {
        !self.others.is_empty()
    }

    /// The model that gives a vector for each text, of which it keeps at most `columns`. The `encoder` gives one of
    /// `width` for each token, and is called `name`. As in Python, a plain encoder gets the mean of its tokens.
    pub(crate) fn after(
        &self,
        folder: &Folder,
        (name, encoder): (&'static str, Model),
        width: usize,
        columns: Option<usize>,
    ) -> Result<Model> {
        let pooling = match self.others.first() {
            Some(module) => Pooling::read(&folder.subfolder(&module.path).settings(CONFIG)?)?,
            None => Pooling::mean(),
        };
        let mut width = pooling.width(width);
        let mut steps = Vec::new();
        for module in self.others.iter().skip(1) {
            let folder = folder.subfolder(&module.path);
            steps.push(if module.class() == Some("Dense") { dense(&folder, &mut width)? } else { normalize() });
        }
        Ok(assemble("sentence_transformer", [(name, encoder), ("modules", chain(steps))], move |x, pass| {
            let prompt_length = x.field("prompt_length").map_or(Ok(0), |length| length.array()?.item::<i64>())?;
            let pooled = pooling.apply(pass.run([name], x)?.ragged()?, prompt_length as usize)?;
            pass.call("modules", &pooled)?.narrow(1, 0, width.min(columns.unwrap_or(width))).map(Value::from)
        }))
    }

    /// Reads the config of each module that has one, so that the folder keeps it.
    pub(crate) fn read_configs(&self, folder: &Folder) -> Result<()> {
        let mut configured = self.others.iter().filter(|module| module.class() != Some("Normalize"));
        configured.try_for_each(|module| folder.subfolder(&module.path).settings(CONFIG).map(drop))
    }

    /// The subfolder of each module that has weights, and the path of its layer in what [`after`](Self::after) gives.
    pub(crate) fn with_weights(&self) -> impl Iterator<Item = (&str, String)> {
        let dense = self.others.iter().skip(1).enumerate().filter(|(_, module)| module.class() == Some("Dense"));
        dense.map(|(index, module)| (module.path.as_str(), format!("modules.{index}")))
    }

    /// The files that say what a plain encoder gets without them: the mean of its tokens, which have this `width`.
    pub(crate) fn of_plain_encoder(width: usize) -> [(String, String); 2] {
        let module = |index: usize, path: &str, class: &str| {
            let class = format!("sentence_transformers.models.{class}");
            json!({"idx": index, "name": index.to_string(), "path": path, "type": class})
        };
        let modules = json!([module(0, "", "Transformer"), module(1, "1_Pooling", "Pooling")]);
        let pooling = json!({"word_embedding_dimension": width, "pooling_mode_mean_tokens": true});
        [(MODULES.into(), format!("{modules:#}\n")), (format!("1_Pooling/{CONFIG}"), format!("{pooling:#}\n"))]
    }
}

/// `width` is that of its input, and becomes that of its output.
fn dense(folder: &Folder, width: &mut usize) -> Result<Model> {
    let config = folder.settings(CONFIG)?;
    config.expect("in_features", *width)?;
    config.expect("use_residual", false)?;
    config.expect("module_input_name", "sentence_embedding")?;
    config.expect("module_output_name", "sentence_embedding")?;
    let outputs = config.require("out_features")?;
    let activation = config.activation_class("activation_function")?.unwrap_or(Activation::Tanh);
    let linear = Linear::new(*width, outputs).bias(config.get_or("bias", true)?).activation(activation);
    *width = outputs;
    Ok(chain(vec![linear.build().named("linear")]))
}

fn normalize() -> Model {
    Model::from_fn("normalize", |x, _| x.map_array(|x| x.div(&x.mul(x)?.sum(Keep(1))?.maximum(1e-24)?.sqrt()?)))
}
