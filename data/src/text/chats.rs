//! Texts and conversations, for language models.

use serde::Deserialize;

use super::read_texts;
use crate::json::next_record;
use crate::lines::Lines;
use crate::stream::Reader;
use crate::{Example, Examples, Format, Input, Result, Source};

/// A reply in a role that is spelt otherwise would be taken for a part of the prompt.
const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];

/// As [`read_texts`], but a JSON record may instead have `messages`, each with a `role` and a `content`. It is then an
/// [`Input::Chat`].
pub fn read_texts_or_chats(source: Source) -> Result<Examples> {
    if source.format() != Format::JsonLines {
        return read_texts(source);
    }
    Ok(Examples::from_reader(source.origin().clone(), JsonChats(source.into_lines()?.0)))
}

#[derive(Deserialize)]
struct Record {
    text: Option<String>,
    messages: Option<Vec<Message>>,
    /// A template would write them into the prompt.
    tools: Option<Vec<serde::de::IgnoredAny>>,
}

/// Another key, such as `tool_calls`, would be lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    role: String,
    content: String,
}

struct JsonChats(Lines);

impl Reader for JsonChats {
    fn read(&mut self) -> Result<Option<Example>> {
        let Some((record, line)) = next_record::<Record>(&mut self.0)? else { return Ok(None) };
        let origin = self.0.origin().at_line(line);
        if record.tools.is_some_and(|tools| !tools.is_empty()) {
            return Err(origin.error("`tools` are not read; write them into a message"));
        }
        if let Some(message) = record.messages.iter().flatten().find(|message| !ROLES.contains(&&*message.role)) {
            return Err(origin.error(format!("the role {:?} is not one of {}", message.role, ROLES.join(", "))));
        }
        let input = match (record.text, record.messages) {
            (Some(text), None) => Input::Text(text),
            (None, Some(messages)) => Input::Chat(messages.into_iter().map(|it| [it.role, it.content]).collect()),
            (None, None) => return Err(origin.error("expected `text` or `messages`")),
            (Some(_), Some(_)) => return Err(origin.error("expected `text` or `messages`, but not both")),
        };
        Ok(Some(origin.example(input, None)))
    }

    fn would_wait(&self) -> bool {
        self.0.would_wait()
    }
}
