//! Conversations as prompts.

use serde::{Deserialize, Serialize};
use sinew_registry::{Error, Json, Result, json};

use super::LanguageModel;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Who speaks: usually `system`, `user` or `assistant`.
    pub role: String,
    /// What they say.
    pub content: String,
}

impl Message {
    /// A message in any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }

    /// Instructions that come before the conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// What the user says.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// What the model has replied.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }
}

/// # Chat
impl LanguageModel {
    /// Whether the model's folder says how to write a conversation.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The prompt after which the model replies to these messages.
    pub fn encode_chat(&self, messages: &[Message]) -> Result<Vec<u32>> {
        self.encode_rendered(&self.render_chat(&json!({"messages": messages, "add_generation_prompt": true}))?)
    }

    /// The text that the chat template makes of an object of `variables`, such as `messages`, `add_generation_prompt`,
    /// `tools` and `enable_thinking`. The tokenizer's special tokens, such as `bos_token`, are added to them.
    pub fn render_chat(&self, variables: &Json) -> Result<String> {
        self.template.as_ref().ok_or_else(|| Error::invalid("the model has no chat template"))?.render(variables)
    }

    /// The ids of what [`render_chat`](Self::render_chat) gave. The template has written the special tokens, so none is
    /// added.
    pub fn encode_rendered(&self, text: &str) -> Result<Vec<u32>> {
        self.vocabulary.encode(text, false)
    }
}
