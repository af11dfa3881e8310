//! MySQL's catalog shows an emoji in a label of an ENUM or SET as `?`, and only a row shows the label itself. So once
//! a row with such a label has been written, the label is read as text from both sides.

use std::collections::HashSet;

use super::binding::Binding;
use crate::model::{Column, ColumnType, KeyPart, Length, Reason, Result, Row, RowBatch, TargetLayout, parse};
use crate::sink::{Selection, SinkSession, Target, name_row};
use crate::source::SourceSession;
use crate::split::Subject;

/// The values of written rows that have a label with a question mark.
pub struct UncertainValues<'b> {
    binding: &'b Binding,
    /// Positions in the layout.
    columns: Vec<usize>,
    /// Each with its column, and a row that has only the key and that value.
    found: Vec<(usize, RowBatch)>,
}

fn labels(kind: &ColumnType) -> &[String] {
    match kind {
        ColumnType::Enum { labels, encoding } | ColumnType::Set { labels, encoding }
            if encoding.charset == "utf8mb4" =>
        {
            labels
        }
        _ => &[],
    }
}

fn is_uncertain(column: &Column) -> bool {
    labels(&column.kind).iter().any(|label| label.contains('?'))
}

pub fn has_uncertain_labels(layout: &TargetLayout) -> bool {
    layout.columns.iter().any(is_uncertain)
}

/// The value as text, by the catalog's labels.
fn by_catalog(kind: &ColumnType, value: &[u8]) -> Option<String> {
    if let ColumnType::Enum { labels, .. } = kind {
        return labels.get(parse::<usize>(value)?.checked_sub(1)?).cloned();
    }
    let bits: u64 = parse(value)?;
    let members = labels(kind).iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
    Some(members.map(|(_, label)| label.as_str()).collect::<Vec<_>>().join(","))
}

fn as_catalog_shows(text: &str) -> String {
    text.replace(|character: char| character.len_utf8() == 4, "?")
}

/// The column, to be read as its labels.
fn as_text(column: &Column) -> Column {
    Column { kind: crate::postgres::types::text(Length::Large(u32::MAX)), ..column.clone() }
}

impl<'b> UncertainValues<'b> {
    pub fn new(binding: &'b Binding) -> Self {
        let layout = &binding.mapping.layout;
        let columns = (0..layout.columns.len()).filter(|at| is_uncertain(&layout.columns[*at])).collect();
        Self { binding, columns, found: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// One row for each value is enough where the source `stands_still`, as it does in a view.
    pub fn add(&mut self, rows: &[Row<'_>], stands_still: bool) {
        let layout = &self.binding.mapping.layout;
        // With no key, the value is all that a row is sought by.
        let stands_still = stands_still || layout.key.is_empty();
        for (at, row) in self.columns.iter().flat_map(|at| rows.iter().map(move |row| (*at, row))) {
            let text = row.get(at).and_then(|value| by_catalog(&layout.columns[at].kind, value));
            let is_known = |(column, known): &(usize, RowBatch)| *column == at && known.row(0).get(at) == row.get(at);
            if text.is_some_and(|text| text.contains('?')) && !(stands_still && self.found.iter().any(is_known)) {
                let (mut kept, key) = (RowBatch::new(layout.columns.len()), layout.key_columns());
                for (column, value) in row.values().enumerate() {
                    kept.push(value.filter(|_| column == at || key.contains(&column)));
                }
                self.found.push((at, kept));
            }
        }
    }

    /// In the sink transaction that wrote the rows. Fails if the target has a question mark for another character.
    pub async fn confirm(&self, source: &mut dyn SourceSession, sink: &mut SinkSession) -> Result<()> {
        let (layout, mut settled) = (&self.binding.mapping.layout, HashSet::new());
        for (at, row) in self.found.iter().map(|(at, kept)| (*at, kept.row(0))) {
            if settled.contains(&(at, row.get(at))) {
                continue;
            }
            let shown = row.get(at).and_then(|value| by_catalog(&layout.columns[at].kind, value));
            // A row that has changed since tells nothing, and will be written again.
            let real = self.in_source(source, at, row).await?.filter(|real| Some(as_catalog_shows(real)) == shown);
            let Some(real) = real else { continue };
            if !self.is_in_target(sink, at, row, &real).await? {
                return Err(Reason::ValueRejected.because(format!(
                    "column {} of {} has a label with an emoji or another rare character, which the source's catalog \
                     shows as a question mark. Change that label in the source, or give the column of a MySQL target \
                     the real labels",
                    layout.columns[at].name,
                    name_row(layout, Some(row))
                )));
            }
            settled.insert((at, row.get(at)));
        }
        Ok(())
    }

    async fn in_source(&self, source: &mut dyn SourceSession, at: usize, row: Row<'_>) -> Result<Option<String>> {
        let mapping = &self.binding.mapping;
        let Some(origin) = mapping.origin_of(at) else { return Ok(None) };
        let mut table = self.binding.setup.definition.clone();
        let last = table.columns.len();
        table.columns.push(as_text(&table.columns[origin]));
        let wanted: Vec<_> = (0..=last).map(|column| column == last).collect();
        if mapping.layout.key.is_empty() {
            let mut value = RowBatch::new(1);
            value.push(row.get(at));
            let subject = Subject { table: &table, key: &[origin], ..self.binding.subject() };
            return Ok(source.look_up_any(subject, value.row(0), &wanted).await?.rows().next().map(|it| it.text(last)));
        }
        let mut key = RowBatch::new(mapping.layout.key.len());
        mapping.layout.key.iter().for_each(|part| key.push(row.get(part.column)));
        let (subject, key) = (Subject { table: &table, ..self.binding.subject() }, mapping.source_keys(&[key.row(0)]));
        let found = source.look_up(subject, &[key.row(0)], &wanted, None).await?;
        Ok(found.rows().next().map(|found| found.text(last)))
    }

    /// Whether the row has got the real label.
    async fn is_in_target(&self, sink: &mut SinkSession, at: usize, row: Row<'_>, real: &str) -> Result<bool> {
        let Target { layout, table } = &self.binding.target;
        let mut columns: Vec<_> = layout.key.iter().map(|part| layout.columns[part.column].clone()).collect();
        let mut table = table.clone();
        table.columns = columns.iter().filter_map(|column| table.column(&column.name).cloned()).collect();
        let text = as_text(self.binding.target.table.column(&layout.columns[at].name).unwrap_or(&layout.columns[at]));
        table.columns.push(text.clone());
        columns.push(text);
        let mut sought = RowBatch::new(columns.len());
        layout
            .key
            .iter()
            .map(|part| row.get(part.column))
            .chain([Some(real.as_bytes())])
            .for_each(|value| sought.push(value));
        let key = layout.key.iter().enumerate().map(|(column, part)| KeyPart { column, ..*part }).collect();
        let target = Target { layout: TargetLayout { columns, key, ..layout.clone() }, table };
        let is_real = |found: Row<'_>| found.get(layout.key.len()) == Some(real.as_bytes());
        Ok(if layout.key.is_empty() {
            let equal = Selection::Matching { columns: &[0], rows: &[sought.row(0)], wanted: &[true], limit: 1 };
            sink.select(&target, equal).await?.rows().any(is_real)
        } else {
            sink.read_rows(&target, &[sought.row(0)]).await?.rows().all(is_real)
        })
    }
}
