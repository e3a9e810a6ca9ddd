//! Describes a registry's functions for people.

use crate::{Parameter, Registry};

impl Registry {
    /// Markdown that lists every function with its arguments and defaults, in a table for each `@` key.
    pub fn reference(&self) -> String {
        let mut page = String::new();
        for (table, functions) in &self.tables {
            page += &format!("\n## `@{table}`\n\n| Name | What it is | Arguments |\n|---|---|---|\n");
            for function in functions.values() {
                let arguments: Vec<_> = function.parameters.iter().map(describe).collect();
                let cells = [&function.summary, &arguments.join("<br>")].map(|cell| cell.replace('|', "\\|"));
                page += &format!("| `{}` | {} |\n", function.name, cells.join(" | "));
            }
        }
        page
    }
}

fn describe(Parameter { name, expected, default }: &Parameter) -> String {
    match default {
        Some(default) => format!("`{name} = {default}`: {}", expected()),
        None => format!("`{name}`: {}", expected()),
    }
}
