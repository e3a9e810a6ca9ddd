//! Whisper's special tokens, and which tokens may come next.

use std::collections::BTreeMap;

use sinew_registry::{Error, Result};

use crate::architectures::whisper::Whisper;
use crate::folder::{CONFIG, Folder};

const NEVER: f32 = f32::NEG_INFINITY;

/// What `generation_config.json` says. The ids of text come first, then `end`, the other special ones and the times.
#[derive(Clone)]
pub(super) struct Rules {
    pub(super) start: u32,
    pub(super) end: u32,
    /// The id of a window's start. Each later one is a position of the encoder further on.
    pub(super) first_time: u32,
    /// The most positions before the first segment.
    latest_start: Option<usize>,
    /// The token of each language, by its code. A model of English alone has none, and no `task`.
    languages: BTreeMap<String, u32>,
    own_language: Option<String>,
    task: Option<u32>,
    suppressed: Vec<u32>,
    suppressed_first: Vec<u32>,
}

impl Rules {
    pub(super) fn read(folder: &Folder, sizes: &Whisper) -> Result<Self> {
        let settings = folder.settings("generation_config.json")?;
        settings.expect("do_sample", false)?;
        settings.expect("repetition_penalty", 1.0)?;
        settings.expect("no_repeat_ngram_size", 0)?;
        settings.expect("num_beams", 1)?;
        settings.expect("condition_on_prev_tokens", false)?;
        if sizes.max_tokens < 5 {
            return Err(folder.settings(CONFIG)?.error("max_target_positions", "there is no room after the prompt"));
        }
        let check = |key: &str, id: u32| match (id as usize) < sizes.vocabulary {
            true => Ok(id),
            false => Err(settings.error(key, format_args!("{id} is not among the model's {} ids", sizes.vocabulary))),
        };
        let id = |key: &str| check(key, settings.require(key)?);
        let table = |key: &str| settings.get_or::<BTreeMap<String, u32>>(key, []);
        let end = id("eos_token_id")?;
        let no_times = id("no_timestamps_token_id")?;
        if no_times <= end {
            return Err(settings.error("no_timestamps_token_id", "expected an id after `eos_token_id`"));
        }
        let mut languages = BTreeMap::new();
        let mut own_language = None;
        let mut task = None;
        if settings.get_or("is_multilingual", settings.has("lang_to_id"))? {
            for (token, id) in table("lang_to_id")? {
                languages.insert(code_in(&token), check("lang_to_id", id)?);
            }
            if languages.is_empty() {
                return Err(settings.error("lang_to_id", "a multilingual model needs its languages"));
            }
            // Older folders force the tokens at these places of the prompt.
            let forced: Vec<(usize, Option<u32>)> = settings.get_or("forced_decoder_ids", [])?;
            let forces = |(_, id): &(&String, &u32)| forced.iter().any(|(_, forced)| *forced == Some(**id));
            let forced_name = |ids: &BTreeMap<_, _>| ids.iter().find(forces).map(|(name, _)| name.clone());
            own_language = settings.get("language")?.or_else(|| forced_name(&languages));
            let tasks = table("task_to_id")?;
            let name = settings.get("task")?.or_else(|| forced_name(&tasks)).unwrap_or("transcribe".into());
            let id = tasks.get(&name).ok_or_else(|| settings.error("task_to_id", format_args!("{name} is missing")))?;
            task = Some(check("task_to_id", *id)?);
        }
        Ok(Self {
            start: id("decoder_start_token_id")?,
            end,
            first_time: no_times + 1,
            latest_start: settings.get("max_initial_timestamp_index")?,
            languages,
            own_language,
            task,
            suppressed: settings.get_or("suppress_tokens", [])?,
            suppressed_first: settings.get_or("begin_suppress_tokens", [])?,
        })
    }

    /// The token of the language that is `asked` for, or else of the model's own.
    pub(super) fn language(&self, asked: Option<&str>) -> Result<Option<u32>> {
        let Some(code) = asked.or(self.own_language.as_deref()).map(code_in) else { return Ok(None) };
        match self.languages.get(&code) {
            Some(&id) => Ok(Some(id)),
            None if self.languages.is_empty() && code == "en" => Ok(None),
            None if self.languages.is_empty() => Err(Error::invalid(format!("the model knows only en, not {code:?}"))),
            None => {
                let known = Vec::from_iter(self.languages.keys().map(String::as_str)).join(", ");
                Err(Error::invalid(format!("{code:?} is no code of a language; give the language as one of {known}")))
            }
        }
    }

    pub(super) fn code_of(&self, language: Option<u32>) -> Option<&str> {
        if self.languages.is_empty() {
            return Some("en");
        }
        self.languages.iter().find(|(_, id)| Some(**id) == language).map(|(code, _)| code.as_str())
    }

    /// Takes the logits that follow `start`.
    pub(super) fn detect_language(&self, logits: &[f32]) -> Option<u32> {
        self.languages.values().copied().max_by(|&a, &b| logits[a as usize].total_cmp(&logits[b as usize]))
    }

    /// Takes the logits that follow `start`.
    pub(super) fn no_speech_probability(&self, logits: &[f32]) -> f32 {
        (logits[self.first_time as usize - 2] - log_sum_exp(logits)).exp()
    }

    /// The tokens between `start` and the transcript.
    pub(super) fn prompt(&self, language: Option<u32>, has_times: bool) -> Vec<u32> {
        language.into_iter().chain(self.task).chain((!has_times).then_some(self.first_time - 1)).collect()
    }

    /// Rules out the tokens that may not follow the transcript's `ids`.
    pub(super) fn suppress(&self, logits: &mut [f32], ids: &[u32], has_times: bool) {
        let first = if ids.is_empty() { &self.suppressed_first[..] } else { &[] };
        for &id in self.suppressed.iter().chain(first) {
            if let Some(logit) = logits.get_mut(id as usize) {
                *logit = NEVER;
            }
        }
        if has_times {
            self.suppress_by_times(logits, ids);
        }
    }

    /// Each segment is text between two times, and times don't go back.
    fn suppress_by_times(&self, logits: &mut [f32], ids: &[u32]) {
        let (others, times) = logits.split_at_mut(self.first_time as usize);
        others[self.first_time as usize - 1] = NEVER;
        let is_time = |id: &u32| *id >= self.first_time;
        let mut earliest = ids.iter().rfind(|id| is_time(id)).map_or(0, |id| (id - self.first_time) as usize + 1);
        match ids {
            [] => {
                others.fill(NEVER);
                let allowed = self.latest_start.map_or(usize::MAX, |latest| latest.saturating_add(1));
                times.iter_mut().skip(allowed).for_each(|logit| *logit = NEVER);
            }
            // A segment has ended. The next may start at once.
            [.., before, last] if is_time(last) && !is_time(before) => {
                others[..self.end as usize].fill(NEVER);
                earliest -= 1;
            }
            [.., last] if is_time(last) => times.fill(NEVER),
            _ => {}
        }
        times[..earliest].fill(NEVER);
        // The probability of a segment's end is spread over many times.
        if log_sum_exp(times) > greatest(others) {
            others.fill(NEVER);
        }
    }
}

/// `fr`, of that or of `<|fr|>`.
fn code_in(name: &str) -> String {
    name.trim_start_matches("<|").trim_end_matches("|>").to_lowercase()
}

fn greatest(logits: &[f32]) -> f32 {
    logits.iter().copied().fold(NEVER, f32::max)
}

/// The first id with the greatest logit.
pub(super) fn best(logits: &[f32]) -> u32 {
    let greatest = greatest(logits);
    logits.iter().position(|&logit| logit == greatest).unwrap_or(0) as u32
}

pub(super) fn log_sum_exp(logits: &[f32]) -> f32 {
    let greatest = greatest(logits);
    if greatest == NEVER {
        return NEVER;
    }
    greatest + logits.iter().map(|logit| (logit - greatest).exp()).sum::<f32>().ln()
}
