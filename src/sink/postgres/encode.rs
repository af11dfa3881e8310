//! Rows as the input of a COPY, and as sets in a statement.

use std::borrow::Cow;

use super::names;
use super::types::Type;
use super::values::{Codec, Fault};
use crate::model::{Column, Problem, Reason, Result, Row};
use crate::postgres::sql;
use crate::sink::{Policy, Target, name_row};

const STATEMENT_BYTES: usize = 1 << 20;

pub type Text<'v> = Option<Cow<'v, [u8]>>;

/// A column of the layout, with its column in the target.
pub struct Slot<'a> {
    /// The position in the layout.
    pub index: usize,
    pub column: &'a Column,
    pub codec: Codec<'a>,
    pub is_key: bool,
}

impl Slot<'_> {
    /// As SQL.
    pub fn name(&self) -> String {
        names::column(&self.column.name)
    }
}

pub struct Encoder<'a> {
    pub target: &'a Target,
    pub table: String,
    pub slots: Vec<Slot<'a>>,
    policy: Policy,
}

/// The condition that keeps a statement on the table `t` inside the share.
pub fn in_share(target: &Target) -> String {
    source_value(target).map_or("TRUE".into(), |(name, value)| format!("t.{name} = {}", sql::text(value)))
}

/// `in_share`, for the rows that are not marked as deleted.
pub fn is_live(target: &Target) -> String {
    let unmarked = target.deleted_at().map(|column| format!(" AND t.{} IS NULL", names::column(&column.name)));
    in_share(target) + &unmarked.unwrap_or_default()
}

/// The columns that an insert sets beside the layout's, as SQL, each with its value as text.
pub fn added(target: &Target) -> impl Iterator<Item = (String, &str)> {
    // The start of the transaction, so that a reader can tell which times are still to commit.
    source_value(target).into_iter().chain(target.synced_at().map(|column| (names::column(&column.name), "now")))
}

/// The source column's name as SQL, and its value.
pub fn source_value(target: &Target) -> Option<(String, &str)> {
    let source_value = target.layout.share.source_value.as_ref()?;
    Some((names::in_target(target, &source_value.column), &source_value.value))
}

/// The names of the slots' columns, each after `prefix`.
pub fn list(prefix: &str, slots: &[&Slot<'_>]) -> String {
    slots.iter().map(|slot| format!("{prefix}{}", slot.name())).collect::<Vec<_>>().join(", ")
}

/// Holds for the rows of `t` that are live in the share and, by these columns, in the set.
pub fn is_in(target: &Target, slots: &[&Slot<'_>], set: &str) -> String {
    format!("{} AND ({}) IN ({set})", is_live(target), list("t.", slots))
}

/// Holds for the rows of `t` whose column prints as `text` would there. Not every type has an equality, and some
/// take two values for the same. Where there is one, it lets the server use an index.
pub fn prints_as(target: &Target, slot: &Slot<'_>, text: Option<&[u8]>) -> String {
    let (name, kind, value) = (slot.name(), &slot.codec.target, literal(text));
    if text.is_none() {
        return format!("num_nulls(t.{name}) = 1");
    }
    let mut parts = target.table.indexes.iter().flat_map(|index| &index.parts);
    let has_equality = !matches!(kind, Type::Other(_)) || parts.any(|part| part.column == slot.column.name);
    let equals = if has_equality { format!("t.{name} = {value}::{} AND ", kind.without_size()) } else { String::new() };
    format!("{equals}t.{name}::text COLLATE \"C\" = {value}::{kind}::text")
}

pub fn literal(text: Option<&[u8]>) -> String {
    text.map_or("NULL".into(), |text| sql::text(&String::from_utf8_lossy(text)))
}

impl<'a> Encoder<'a> {
    pub fn new(target: &'a Target, policy: &Policy) -> Result<Self> {
        let Target { layout, table } = target;
        let slot = |(index, source): (usize, &'a Column)| {
            let column = table.columns.get(index).filter(|column| column.name == source.name);
            let column = column.or_else(|| table.columns.iter().find(|column| column.name == source.name));
            let column = column.or_else(|| table.column(&source.name)).ok_or_else(|| {
                Reason::TargetIncompatible.because(format!("the target lacks the column {}. Add it", source.name))
            })?;
            let is_key = layout.key.iter().any(|part| part.column == index);
            Ok(Slot { index, column, codec: Codec::new(&source.kind, Type::of(&column.kind)), is_key })
        };
        let slots = layout.columns.iter().enumerate().map(slot).collect::<Result<_>>()?;
        Ok(Self { target, table: sql::table(&table.name), slots, policy: policy.clone() })
    }

    pub fn key(&self) -> Vec<&Slot<'a>> {
        self.target.layout.key.iter().map(|part| &self.slots[part.column]).collect()
    }

    /// The key in the order of the target's index.
    pub fn handle(&self) -> Result<Vec<&Slot<'a>>> {
        let columns = crate::sink::keys::handle_columns(self.target)?;
        Ok(columns.iter().filter_map(|column| self.slots.iter().find(|slot| slot.column.name == column.name)).collect())
    }

    pub fn written(&self) -> Vec<&Slot<'a>> {
        self.slots.iter().filter(|slot| !slot.column.generated).collect()
    }

    /// The written columns and then the added ones, for after the table's name.
    pub fn column_list(&self) -> String {
        let names = self.written().into_iter().map(Slot::name).chain(added(self.target).map(|(name, _)| name));
        names.collect::<Vec<_>>().join(", ")
    }

    /// The text to write for a value. `replaced` counts those that the policy makes NULL.
    pub fn text<'v>(
        &self,
        slot: &Slot<'v>,
        value: Option<&'v [u8]>,
        row: Option<Row<'_>>,
        replaced: &mut u64,
    ) -> Result<Text<'v>> {
        let written =
            value.map(|value| if slot.is_key { slot.codec.write_key(value) } else { slot.codec.write(value) });
        let text = match written.transpose() {
            Ok(text) => text,
            Err(Fault::TooLong) => return Err(self.rejected(row, slot, "is too short")),
            Err(Fault::NoUuid) => {
                return Err(self.rejected(
                    row,
                    slot,
                    "takes only UUIDs, in 16 bytes, or in lower case with the dashes that fit the source,",
                ));
            }
            Err(Fault::Foreign(what)) => {
                self.policy.allow_null(&self.target.layout, slot.index, row, what)?;
                *replaced += 1;
                None
            }
        };
        if text.is_none() && !slot.column.nullable { Err(self.rejected(row, slot, "is NOT NULL")) } else { Ok(text) }
    }

    fn rejected(&self, row: Option<Row<'_>>, slot: &Slot<'_>, fault: &str) -> Problem {
        Reason::ValueRejected.because(format!(
            "{} does not fit target {}: column {} {fault} there. Change the target, or the row in the source",
            name_row(&self.target.layout, row),
            self.target.layout.share.target,
            slot.column.name
        ))
    }

    /// Gives the input for `column_list`, and the number of values that were replaced.
    pub fn copy_input(&self, rows: &[Row<'_>]) -> Result<(Vec<u8>, u64)> {
        let (slots, mut end) = (self.written(), Vec::new());
        for (_, value) in added(self.target) {
            end.push(b'\t');
            escape_field(&mut end, value.as_bytes());
        }
        end.push(b'\n');
        let (mut input, mut replaced) = (Vec::with_capacity(rows.len().min(4096) * 256), 0);
        for row in rows {
            for slot in &slots {
                match self.text(slot, row.get(slot.index), Some(*row), &mut replaced)? {
                    Some(text) => escape_field(&mut input, &text),
                    None => input.extend_from_slice(b"\\N"),
                }
                input.push(b'\t');
            }
            input.pop();
            input.extend_from_slice(&end);
        }
        Ok((input, replaced))
    }

    /// Conditions that between them hold for the share's rows whose `columns` equal those of one of `rows`.
    pub fn matching(&self, columns: &[usize], rows: &[Row<'_>]) -> Vec<String> {
        let slots: Vec<_> = columns.iter().map(|column| &self.slots[*column]).collect();
        to_seek(&slots, rows).iter().map(|set| is_in(self.target, &slots, set)).collect()
    }

    /// The rows to write as `sets`, and the number of values that were replaced.
    pub fn to_write(&self, slots: &[&Slot<'_>], rows: &[Row<'_>]) -> Result<(Vec<String>, u64)> {
        let (mut sets, mut replaced) = (Sets::new(slots), 0);
        for row in rows {
            let texts = slots.iter().map(|slot| self.text(slot, row.get(slot.index), Some(*row), &mut replaced));
            sets.push(&texts.collect::<Result<Vec<_>>>()?);
        }
        Ok((sets.finish(), replaced))
    }
}

/// The values of `slots` as sets to seek rows by. One that cannot have been stored is NULL, and finds none.
pub fn to_seek(slots: &[&Slot<'_>], rows: &[Row<'_>]) -> Vec<String> {
    let mut sets = Sets::new(slots);
    for row in rows {
        sets.push(&slots.iter().map(|slot| slot.codec.sought(row.get(slot.index)?, slot.is_key)).collect::<Vec<_>>());
    }
    sets.finish()
}

/// Makes queries of bounded size that give rows with the target's names and types. Each column is one array, which
/// costs the server far less than a list of rows.
pub struct Sets {
    select: String,
    arrays: Vec<Vec<u8>>,
    size: usize,
    done: Vec<String>,
}

impl Sets {
    pub fn new(slots: &[&Slot<'_>]) -> Self {
        let cast =
            |(at, slot): (usize, &&Slot<'_>)| format!("v{at}::{} AS {}", slot.codec.target.without_size(), slot.name());
        let select = slots.iter().enumerate().map(cast).collect::<Vec<_>>().join(", ");
        Self { select, arrays: vec![Vec::new(); slots.len()], size: 0, done: Vec::new() }
    }

    pub fn push(&mut self, texts: &[Text<'_>]) {
        for (array, text) in self.arrays.iter_mut().zip(texts) {
            match text {
                Some(text) => quote_element(array, text),
                None => array.extend_from_slice(b"NULL"),
            }
            array.push(b',');
            self.size += 4 + text.as_ref().map_or(0, |text| text.len());
        }
        if self.size >= STATEMENT_BYTES {
            self.close();
        }
    }

    fn close(&mut self) {
        let names: Vec<_> = (0..self.arrays.len()).map(|at| format!("v{at}")).collect();
        let unnest = |mut array: Vec<u8>| {
            array.pop();
            format!("unnest('{{{}}}'::text[])", String::from_utf8_lossy(&array))
        };
        let arrays: Vec<_> = self.arrays.iter_mut().map(std::mem::take).map(unnest).collect();
        self.done.push(format!(
            "SELECT {} FROM ROWS FROM ({}) v ({})",
            self.select,
            arrays.join(", "),
            names.join(", ")
        ));
        self.size = 0;
    }

    pub fn finish(mut self) -> Vec<String> {
        if self.size > 0 {
            self.close();
        }
        self.done
    }
}

/// It does not stop at the first, so that the compiler can look at many bytes at once.
fn has_any(text: &[u8], is_special: impl Fn(u8) -> bool) -> bool {
    text.iter().fold(false, |found, byte| found | is_special(*byte))
}

fn escape_field(out: &mut Vec<u8>, text: &[u8]) {
    let is_special = |byte| byte < b' ' || byte == b'\\';
    // A large value must not double the buffer for the sake of a few escapes.
    out.reserve(text.len() + 64);
    for run in text.chunks(4096) {
        if !has_any(run, is_special) {
            out.extend_from_slice(run);
            continue;
        }
        for &byte in run {
            match byte {
                b'\\' => out.extend_from_slice(b"\\\\"),
                b'\t' => out.extend_from_slice(b"\\t"),
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\r' => out.extend_from_slice(b"\\r"),
                _ => out.push(byte),
            }
        }
    }
}

/// For an array inside a string literal. Sessions have `standard_conforming_strings` on.
fn quote_element(out: &mut Vec<u8>, mut text: &[u8]) {
    out.push(b'"');
    while let Some(at) = memchr::memchr3(b'\\', b'"', b'\'', text) {
        out.extend_from_slice(&text[..at]);
        out.extend([if text[at] == b'\'' { b'\'' } else { b'\\' }, text[at]]);
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}
