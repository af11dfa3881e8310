//! `${name}` and `${name:default}` inside quotes, which SeaTunnel fills in after HOCON has been read.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub type Variables = HashMap<String, String>;

/// These stand for facts about each table, and are not variables.
pub const PLACEHOLDERS: [&str; 9] = [
    "database_name",
    "schema_name",
    "table_name",
    "schema_full_name",
    "table_full_name",
    "primary_key",
    "unique_key",
    "field_names",
    "comment",
];

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^:{}]+)(?::([^}]*))?\}").expect("the pattern is valid"));

/// Replaces each reference by what `value` gives for its name and default. Also returns the first name that got nothing.
pub fn fill(text: &str, value: impl Fn(&str, Option<&str>) -> Option<String>) -> (String, Option<String>) {
    let mut missing = None;
    let filled = REFERENCE.replace_all(text, |found: &Captures<'_>| {
        value(&found[1], found.get(2).map(|default| default.as_str())).unwrap_or_else(|| {
            missing.get_or_insert_with(|| found[1].to_owned());
            found[0].to_owned()
        })
    });
    (filled.into_owned(), missing)
}

/// The bytes of the values that `expand` will fill in.
pub fn growth(text: &str, variables: &Variables) -> usize {
    REFERENCE.captures_iter(text).filter_map(|found| variables.get(&found[1])).map(String::len).sum()
}

/// Fills in variables, and leaves placeholders as they are.
pub fn expand(text: &str, variables: &Variables) -> (String, Option<String>) {
    fill(text, |name, default| {
        if PLACEHOLDERS.contains(&name) {
            return Some(default.map_or_else(|| format!("${{{name}}}"), |default| format!("${{{name}:{default}}}")));
        }
        variables.get(name).map(String::as_str).or(default).map(str::to_owned)
    })
}
