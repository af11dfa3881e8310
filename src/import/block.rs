//! The options of one plugin. Reading an option uses it up, so what is left at the end is what was dropped.
//!
//! Messages name an option and its line, and never quote its value.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::context::Context;
use super::on_line;
use super::variables::{expand, growth};
use crate::model::limits::JOB_VALUE_BYTES;
use crate::model::{Pattern, PatternFault, Problem, Result};

/// A key in a manifest has half as many, at most.
const MOST_COLUMNS: usize = 64;

/// The most that SeaTunnel's integer options hold, and the resource's too.
pub const LARGEST: u64 = i32::MAX as u64;

pub enum Value<'a> {
    Text(String),
    List(Vec<String>),
    Blocks(Vec<Block<'a>>),
}

pub struct Setting<'a> {
    pub name: String,
    pub line: usize,
    /// `None` once it has been read.
    pub value: Option<Value<'a>>,
}

/// It has no `Debug`, so that a password cannot reach a log.
pub struct Block<'a> {
    pub name: String,
    pub line: usize,
    pub settings: Vec<Setting<'a>>,
    /// With their lines.
    pub notes: Vec<(usize, String)>,
    context: &'a Context<'a>,
}

impl<'a> Block<'a> {
    pub fn new(name: &str, line: usize, settings: Vec<Setting<'a>>, context: &'a Context<'a>) -> Self {
        Self { name: name.into(), line, settings, notes: Vec::new(), context }
    }

    pub fn is(&self, plugin: &str) -> bool {
        self.name.eq_ignore_ascii_case(plugin)
    }

    fn line_of(&self, option: &str) -> usize {
        self.settings.iter().find(|setting| setting.name == option).map_or(self.line, |setting| setting.line)
    }

    /// `rest` goes on with a sentence that the option's name starts.
    pub fn refuse(&self, option: &str, rest: impl Display) -> Problem {
        on_line(self.line_of(option), format!("{}: {option} {rest}", self.name))
    }

    pub fn note(&mut self, option: &str, rest: impl Display) {
        self.notes.push((self.line_of(option), format!("{}: {option} {rest}", self.name)));
    }

    /// Counts towards the size of the job as it is written out.
    pub fn spend(&self, values: usize, bytes: usize) -> Result<()> {
        self.context.spend(self.line, values, bytes)
    }

    pub fn has(&self, option: &str) -> bool {
        self.settings.iter().any(|setting| setting.name == option)
    }

    /// The spelling that the job uses; the newer one wins.
    pub fn spelling(&self, newer: &'static str, older: &'static str) -> &'static str {
        if self.has(older) && !self.has(newer) { older } else { newer }
    }

    fn take(&mut self, option: &str) -> Option<Value<'a>> {
        self.settings.iter_mut().rfind(|setting| setting.name == option)?.value.take()
    }

    fn expanded(&mut self, option: &str, text: &str) -> Result<String> {
        self.spend(0, growth(text, self.context.variables))?;
        let (filled, missing) = expand(text, self.context.variables);
        let Some(name) = missing else { return Ok(filled) };
        let alone = text == format!("${{{name}}}");
        if option.ends_with("password") && !alone {
            self.note(option, "holds a ${...} that has no value, and is taken as it is written");
            return Ok(filled);
        }
        // A URL can hold a password.
        let name = if option.ends_with("url") && !alone { "NAME" } else { &name };
        let remedy = format!("Pass -i {name}=VALUE, or -i {name} to take it from the environment");
        Err(self.refuse(option, format!("uses a variable that has no value. {remedy}")))
    }

    pub fn text(&mut self, option: &str) -> Result<Option<String>> {
        match self.take(option) {
            None => Ok(None),
            Some(Value::Text(text)) => match self.expanded(option, &text)? {
                text if text.len() <= JOB_VALUE_BYTES => Ok(Some(text)),
                _ => {
                    let limit = JOB_VALUE_BYTES >> 10;
                    Err(self.refuse(option, format!("is longer than the limit of {limit} KB. Shorten it")))
                }
            },
            Some(_) => Err(self.refuse(option, "must be one value, not a list")),
        }
    }

    pub fn required(&mut self, option: &str) -> Result<String> {
        self.text(option)?.ok_or_else(|| self.missing(option))
    }

    pub fn missing(&self, option: &str) -> Problem {
        self.refuse(option, "is missing. Add it")
    }

    /// As in SeaTunnel, one text with commas is a list too.
    pub fn list(&mut self, option: &str) -> Result<Vec<String>> {
        match self.take(option) {
            None => Ok(Vec::new()),
            Some(Value::List(items)) => items.iter().map(|item| self.expanded(option, item)).collect(),
            Some(Value::Text(text)) => {
                let text = self.expanded(option, &text)?;
                self.spend(text.matches(',').count(), 0)?;
                let split = |_| text.split(',').map(|item| item.trim().to_owned()).collect();
                Ok(serde_json::from_str(&text).unwrap_or_else(split))
            }
            Some(Value::Blocks(_)) => Err(self.refuse(option, "must be a list of names")),
        }
    }

    /// The columns of a key.
    pub fn columns(&mut self, option: &str) -> Result<Vec<String>> {
        let columns = self.list(option)?;
        if columns.len() > MOST_COLUMNS {
            return Err(self.refuse(option, "has more columns than a key can. Name at most 32"));
        }
        Ok(columns)
    }

    /// A list of blocks that may hold the options in `known`.
    pub fn blocks(&mut self, option: &str, known: &[&str]) -> Result<Vec<Self>> {
        let blocks = match self.take(option) {
            None => Vec::new(),
            Some(Value::List(items)) if items.is_empty() => Vec::new(),
            Some(Value::Blocks(blocks)) => blocks,
            Some(_) => return Err(self.refuse(option, "must be a list of blocks, as in [{ ... }]")),
        };
        for block in &blocks {
            if let Some(unknown) = block.settings.iter().find(|setting| !known.contains(&setting.name.as_str())) {
                return Err(block.refuse(&unknown.name, format!("is an unknown option. Use {}", known.join(", "))));
            }
        }
        Ok(blocks)
    }

    pub fn integer(&mut self, option: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let Some(text) = self.text(option)? else { return Ok(None) };
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        let wrong = || self.refuse(option, format!("must be a whole number from {} to {}", range.start(), range.end()));
        number.map(Some).ok_or_else(wrong)
    }

    pub fn decimal(&mut self, option: &str) -> Result<Option<f64>> {
        let Some(text) = self.text(option)? else { return Ok(None) };
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.map(Some).ok_or_else(|| self.refuse(option, "must be a number from 0 up, such as 0.05"))
    }

    pub fn flag(&mut self, option: &str) -> Result<Option<bool>> {
        Ok(self.choice(option, &["true", "false"])?.map(|word| word == "true"))
    }

    /// One of `words`, in any letter case.
    pub fn choice(&mut self, option: &str, words: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(text) = self.text(option)? else { return Ok(None) };
        let plain = |word: &str| word.trim().to_lowercase().replace('-', "_");
        let word = words.iter().copied().find(|word| plain(word) == plain(&text));
        word.map(Some).ok_or_else(|| self.refuse(option, format!("can be imported only as {}", words.join(", "))))
    }

    pub fn expression(&self, option: &str, pattern: &str) -> Result<Pattern> {
        let wrong = "is no regular expression that TableSync reads. Write it without look-around or back-references";
        self.context.pattern(pattern).map_err(|fault| match fault {
            PatternFault::Malformed(_) => self.refuse(option, wrong),
            PatternFault::TooLong | PatternFault::TooLarge | PatternFault::TooMany => self.refuse(option, fault),
        })
    }
}
