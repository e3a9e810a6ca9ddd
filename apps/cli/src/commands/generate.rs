//! `sinew generate`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;
use sinew_tasks::generation::{self, Completion, GenerationOptions, LanguageModel, Message, PromptCache, Stop};
use sinew_tasks::{Environment, Error, Result, Weights};

use crate::report;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder of a language model, or hf:OWNER/NAME
    model: PathBuf,
    /// What to answer or to continue. Without it, each line of standard input is a turn of a chat
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Continue the prompt as it is, without the model's chat template
    #[arg(long)]
    raw: bool,
    /// Print the text and its ids as one JSON object, in place of streaming it
    #[arg(long)]
    json: bool,
    /// Convert the weights as they load, which is faster: bf16 or int8, which are nearly as exact, or int4
    #[arg(long, value_name = "FORM")]
    weights: Option<Weights>,
    #[command(flatten)]
    sampling: Sampling,
}

#[derive(clap::Args)]
#[command(next_help_heading = "How tokens are chosen, if not as the model's generation_config.json says")]
struct Sampling {
    /// The most tokens in a reply
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// What the logits are divided by; 0 always takes the likeliest token
    #[arg(long, value_name = "T")]
    temperature: Option<f64>,
    /// Draw from the fewest tokens that have this much probability
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// Draw from so many of the likeliest tokens; 0 keeps all
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Above 1, make the tokens that have occurred less likely
    #[arg(long, value_name = "FACTOR")]
    repetition_penalty: Option<f64>,
    /// End a reply before this text; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// The seed of the draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Sampling {
    fn over(&self, mut options: GenerationOptions) -> Result<GenerationOptions> {
        // Greedy decoding would ignore these two.
        if options.temperature == 0.0 && (self.top_p.is_some() || self.top_k.is_some()) {
            options.temperature = 1.0;
        }
        options.max_tokens = self.max_tokens.or(options.max_tokens);
        options.temperature = self.temperature.unwrap_or(options.temperature);
        options.top_p = self.top_p.unwrap_or(options.top_p);
        options.top_k = self.top_k.unwrap_or(options.top_k);
        options.repetition_penalty = self.repetition_penalty.unwrap_or(options.repetition_penalty);
        options.stop_strings.extend_from_slice(&self.stop);
        options.seed = self.seed;
        options.check().map(|()| options)
    }
}

pub(crate) fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    let model = generation::open(&arguments.model, environment, arguments.weights)?;
    let mut conversation = Conversation {
        options: arguments.sampling.over(model.options.clone())?,
        messages: (model.has_chat_template() && !arguments.raw).then(Vec::new),
        model,
        cache: PromptCache::new(),
        as_json: arguments.json,
    };
    if let Some(prompt) = &arguments.prompt {
        return conversation.answer(prompt);
    }
    let invite = || {
        if io::stdin().is_terminal() {
            let _ = write!(io::stderr(), "> ");
        }
    };
    invite();
    for line in io::stdin().lines() {
        let line = line.map_err(|error| Error::io("standard input", error))?;
        if !line.trim().is_empty() {
            conversation.answer(&line)?;
        }
        invite();
    }
    Ok(())
}

struct Conversation {
    model: LanguageModel,
    options: GenerationOptions,
    cache: PromptCache,
    /// Without a template there are none, and each text is continued alone.
    messages: Option<Vec<Message>>,
    as_json: bool,
}

impl Conversation {
    fn answer(&mut self, text: &str) -> Result<()> {
        let prompt = match &mut self.messages {
            Some(messages) => {
                messages.push(Message::user(text));
                self.model.encode_chat(messages)?
            }
            None => self.model.encode(text)?,
        };
        let start = Instant::now();
        let mut until_first = None;
        let mut generation = self.model.generate(&prompt, &self.options, &mut self.cache)?;
        for piece in &mut generation {
            let piece = piece?;
            until_first.get_or_insert_with(|| start.elapsed());
            if !self.as_json {
                show(&piece)?;
            }
        }
        let elapsed = start.elapsed();
        let completion = generation.finish()?;
        let line = json!({"text": completion.text, "ids": completion.ids});
        report::result(if self.as_json { line.to_string() } else { String::new() })?;
        if let Some(until_first) = until_first {
            report::note(summary(&completion, prompt.len(), until_first, elapsed - until_first));
        }
        if let Some(messages) = &mut self.messages {
            messages.push(Message::assistant(completion.text));
        }
        Ok(())
    }
}

/// A terminal would obey the control characters that a model writes.
fn show(piece: &str) -> Result<()> {
    let mut output = io::stdout().lock();
    let is_terminal = output.is_terminal();
    let piece = piece.replace(|c: char| is_terminal && c.is_control() && !matches!(c, '\n' | '\t'), "");
    output.write_all(piece.as_bytes()).and_then(|()| output.flush()).map_err(report::output_error)
}

/// The first token comes of reading the prompt, so the rate of generating is that of the others.
fn summary(completion: &Completion, prompt_tokens: usize, reading: Duration, generating: Duration) -> String {
    let rate = |tokens: usize, time: Duration| match tokens {
        0 => String::new(),
        _ => format!(" at {:.1} tokens/s", tokens as f64 / time.as_secs_f64()),
    };
    let read = prompt_tokens - completion.cached_tokens;
    let new = completion.ids.len();
    let end = match completion.stop {
        Some(Stop::MaxTokens) => "; cut at the most tokens allowed",
        Some(Stop::Context) => "; cut, since the model's context is full",
        _ => "",
    };
    format!("read {read} tokens{}, generated {new}{}{end}", rate(read, reading), rate(new - 1, generating))
}
