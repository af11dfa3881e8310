//! How large a manifest or a spec becomes, judged before it is built.
//!
//! The library that reads a manifest takes in a whole document before it looks at its depth, and copies what an alias
//! names each time. So a parser that streams goes through the text first.

use std::collections::{HashMap, HashSet};

use granit_parser::{ErrorKind, Event, Options, Parser, ScanError};
use serde_json::Value;

use crate::model::limits::{COPIED_BYTES, EXPANDED_MANIFEST_BYTES, MB, NESTING, TAG_DIRECTIVES, VALUE_BYTES};
use crate::model::{Problem, Reason, Result};

pub fn check_yaml(text: &str) -> Result<()> {
    // These end a line only in the older YAML that the reader and kubectl follow.
    let text = text.replace(['\u{85}', '\u{2028}', '\u{2029}'], "\n");
    if text.split(['\n', '\r']).filter(|line| line.starts_with("%TAG")).count() > TAG_DIRECTIVES {
        let cause = format!("has more than the limit of {TAG_DIRECTIVES} %TAG directives. Remove them");
        return Err(Reason::InvalidSpec.because(cause));
    }
    let mut options = Options::default();
    (options.emit_comments, options.emit_anchor_events) = (false, true);
    let (mut measure, mut measured) = (Measure::default(), 0);
    for event in Parser::new_from_str_with_options(&text, options) {
        match event {
            Ok((event, span)) => {
                measure.add(&event).map_err(|cause| on_line(span.start.line(), &cause))?;
                measured = span.start.index();
            }
            Err(error) => return leave_to_reader(&error, &text.chars().skip(measured).collect::<String>()),
        }
    }
    Ok(())
}

fn on_line(line: usize, cause: &str) -> Problem {
    Reason::InvalidSpec.because(format!("line {line}: {cause}"))
}

fn too_deep() -> String {
    format!("nests deeper than the limit of {NESTING} levels. Look for brackets that are not closed")
}

/// The reader has the last word on syntax, as long as the part that was not measured can do no harm.
fn leave_to_reader(error: &ScanError, rest: &str) -> Result<()> {
    let has_alias = rest.split('*').skip(1).any(|it| it.starts_with(|c: char| c.is_alphanumeric() || "_-".contains(c)));
    let is_harmless = rest.len() <= MB / 4 && rest.matches(['[', '{']).count() <= 1000 && !has_alias;
    let cause = match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(),
        _ if is_harmless && !rest.contains("%TAG") => return Ok(()),
        // Its text quotes the character, which may start a password.
        ErrorKind::UnexpectedCharacter { .. } => "not valid YAML: a value needs quotes".into(),
        _ => format!("not valid YAML: {}", error.info()),
    };
    Err(on_line(error.marker().line(), &cause))
}

/// Of a value with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

#[derive(Default)]
struct Measure {
    bytes: usize,
    /// The lists and mappings that have begun, each with its anchor's number or 0.
    open: Vec<(usize, Extent)>,
    anchored: HashMap<usize, Extent>,
    /// Of this document's anchors.
    names: HashSet<String>,
    /// The anchors that took over a name. The reader confuses each with the next anchor after it.
    redefined: HashSet<usize>,
}

impl Measure {
    fn add(&mut self, event: &Event<'_>) -> Result<(), String> {
        let tag = event.tag().map_or(0, |tag| tag.handle().len() + tag.suffix().len());
        let leaf = |text: &str| Extent { bytes: VALUE_BYTES + tag + text.len(), depth: 0 };
        match event {
            Event::DocumentStart(..) => *self = Self { bytes: self.bytes, ..Self::default() },
            Event::Anchor(anchor, name) => {
                let is_new = self.names.insert(name.to_string());
                self.redefined.extend((!is_new).then_some(*anchor));
            }
            Event::Alias(anchor) if self.redefined.contains(anchor) => {
                return Err("an alias names an anchor that is defined twice. Give each anchor its own name".into());
            }
            Event::Scalar(text, _, anchor, _) => {
                self.count(leaf(text))?;
                self.close(*anchor, leaf(text));
            }
            Event::Alias(anchor) => {
                let inside_itself = "an alias stands inside the value that it names. Write the value out";
                let extent = *self.anchored.get(anchor).ok_or(inside_itself)?;
                self.count(extent)?;
                self.close(0, extent);
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                let extent = Extent { depth: 1, ..leaf("") };
                self.count(extent)?;
                self.open.push((*anchor, extent));
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let (anchor, extent) = self.open.pop().unwrap_or_default();
                self.close(anchor, extent);
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, extent: Extent) -> Result<(), String> {
        self.bytes += extent.bytes;
        if self.bytes > EXPANDED_MANIFEST_BYTES {
            return Err(format!(
                "with its aliases written out, the file passes the limit of {} MB. Use fewer aliases, or split the file",
                EXPANDED_MANIFEST_BYTES / MB
            ));
        }
        if self.open.len() + extent.depth > NESTING { Err(too_deep()) } else { Ok(()) }
    }

    fn close(&mut self, anchor: usize, extent: Extent) {
        if anchor > 0 {
            self.anchored.insert(anchor, extent);
        }
        if let Some((_, outer)) = self.open.last_mut() {
            outer.bytes += extent.bytes;
            outer.depth = outer.depth.max(extent.depth + 1);
        }
    }
}

/// The operator builds each source's pods with `worker`, and packs `resync` into each source's assignment.
pub fn check_copies(spec: &Value) -> Result<()> {
    let sources = spec["sources"].as_array().map_or(0, Vec::len);
    let bytes = size(&spec["worker"], VALUE_BYTES) + size(&spec["resync"], 0);
    if bytes.saturating_mul(sources) <= COPIED_BYTES {
        return Ok(());
    }
    Err(Reason::InvalidSpec.because(format!(
        "worker and spec.resync are copied for each source, and the copies pass the limit of {} MB. Shorten them, or split \
         the sync",
        COPIED_BYTES / MB
    )))
}

fn size(value: &Value, for_each_value: usize) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| size(item, for_each_value)).sum(),
        Value::Object(fields) => fields.iter().map(|(name, field)| name.len() + size(field, for_each_value)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    };
    inner + for_each_value
}
