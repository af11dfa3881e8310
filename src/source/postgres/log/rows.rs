//! Turns logged tuples into rows of the table as the stream knows it, which may be newer than they are.

use std::sync::Arc;

use super::charset::Charset;
use super::garbled;
use super::message::{Datum, change};
use crate::model::{
    Attribute, Column, ColumnType, Commit, Description, Former, Lineage, Problem, Reason, Result, RowBatch,
    TableDefinition, TableName,
};
use crate::postgres::values;
use crate::source::postgres::history::{self, Doubt, Trust};
use crate::source::{ChangeKind, RowEvent};

/// Changes of one kind to one table, which follow each other.
pub struct Rows {
    table: Arc<Description>,
    kind: ChangeKind,
    commit: Commit,
    charset: Arc<Charset>,
    tuples: Vec<u8>,
}

/// How one of the table's columns is read from the tuples.
struct Field<'a> {
    column: &'a Column,
    attribute: &'a Attribute,
    /// Absent if the column is younger than the tuples, or generated.
    place: Option<usize>,
    trust: Trust<'a>,
    has_old_value: bool,
}

impl Field<'_> {
    fn trusts(&self, text: &[u8]) -> bool {
        match (&self.trust, &self.column.kind) {
            (Trust::All, _) => true,
            (Trust::Nothing, _) => false,
            (Trust::Labels(labels), ColumnType::Native { declared, .. }) if declared.ends_with("[]") => {
                values::elements(text).iter().all(|label| labels.contains(&label[..]))
            }
            (Trust::Labels(labels), _) => labels.contains(text),
        }
    }
}

fn unknowable(doubt: Doubt) -> Problem {
    Reason::SchemaChanged.because(doubt)
}

impl Rows {
    pub fn new(table: Arc<Description>, kind: ChangeKind, commit: Commit, charset: Arc<Charset>) -> Self {
        Self { table, kind, commit, charset, tuples: Vec::new() }
    }

    pub fn takes(&self, table: u32, kind: ChangeKind) -> bool {
        (self.table.id, self.kind) == (table, kind)
    }

    pub fn push(&mut self, tuples: &[u8]) {
        self.tuples.extend_from_slice(tuples);
    }

    fn former<'a>(&self, lineage: &'a Lineage) -> Option<&'a Former> {
        lineage.former.as_ref().filter(|former| self.commit.offset < former.until)
    }

    fn fields<'a>(&self, definition: &'a TableDefinition) -> Result<Vec<Field<'a>>, Doubt> {
        let lineage = definition.lineage.as_ref().ok_or("it was read from another kind of server")?;
        let former = self.former(lineage);
        // A partition has its own identity, which the log tells only before its first row.
        let needs_identity =
            if lineage.partitioned { self.table.partition.is_some() } else { self.kind != ChangeKind::Insert };
        let field = |((column, attribute), place): ((_, &'a Attribute), Option<usize>)| {
            let has_old_value = lineage.old_values.binary_search(&attribute.number).is_ok();
            if needs_identity && has_old_value && place.is_some_and(|at| !self.table.columns[at].has_old_value) {
                return Err("rows were written while it had another replica identity");
            }
            Ok(Field { column, attribute, place, trust: history::trust(attribute, former), has_old_value })
        };
        let places = history::places(lineage, former, &self.table)?;
        definition.columns.iter().zip(&lineage.attributes).zip(places).map(field).collect()
    }

    /// Gives each row before or after a change, and whether it is the one before.
    fn visit(&self, mut visit: impl FnMut(&[Datum<'_>], bool) -> Result<()>) -> Result<()> {
        let (mut body, mut old, mut new) = (&self.tuples[..], Vec::new(), Vec::new());
        while !body.is_empty() {
            change(&mut body, self.kind, self.table.columns.len(), &mut old, &mut new).ok_or_else(garbled)?;
            for (new, old) in new.iter_mut().zip(&old) {
                if let (Datum::Unchanged, Datum::Text(_)) = (*new, old) {
                    *new = *old;
                }
            }
            if self.kind != ChangeKind::Insert {
                // With no old values, the identity is as it was.
                visit(if old.is_empty() { &new } else { &old }, true)?;
            }
            if self.kind != ChangeKind::Delete {
                visit(&new, false)?;
            }
        }
        Ok(())
    }

    fn push_value(&self, field: &Field<'_>, text: &[u8], out: &mut RowBatch) -> Result<()> {
        let name = &field.column.name;
        let text = self.charset.decode(text).ok_or_else(|| {
            Reason::ValueRejected.because(format!("a value of column {name} in the log has no form in UTF8"))
        })?;
        if !field.trusts(&text) {
            return Err(Reason::SchemaChanged
                .because(format!("the type of column {name} may have changed since a value in the log was printed")));
        }
        out.push_with(|out| values::try_canonical(&field.column.kind, &text, out)).ok_or_else(garbled)
    }
}

impl RowEvent for Rows {
    fn table(&self) -> &TableName {
        &self.table.name
    }

    fn kind(&self) -> ChangeKind {
        self.kind
    }

    fn decode(&self, definition: &TableDefinition, out: &mut RowBatch) -> Result<()> {
        self.decode_wanted(definition, &[], out)
    }

    fn decode_wanted(&self, definition: &TableDefinition, wanted: &[bool], out: &mut RowBatch) -> Result<()> {
        let fields = self.fields(definition).map_err(unknowable)?;
        self.visit(|data, is_old| {
            for (at, field) in fields.iter().enumerate() {
                match (field.place.map(|place| data[place]), &field.attribute.filler) {
                    _ if is_old && !field.has_old_value || wanted.get(at) == Some(&false) => out.push(None),
                    (Some(Datum::Text(text)), _) => self.push_value(field, text, out)?,
                    (Some(Datum::Unchanged), _) => out.push_unchanged(),
                    (None, _) if field.attribute.generated && !is_old => out.push_unchanged(),
                    (None, Some(filler)) => {
                        out.push_with(|out| values::canonical(&field.column.kind, filler.as_bytes(), out));
                    }
                    (Some(Datum::Null), _) | (None, None) => out.push(None),
                }
            }
            Ok(())
        })
    }

    fn outdates(&self, definition: &TableDefinition) -> Option<Commit> {
        definition.lineage.as_ref()?.attributes.iter().find_map(Attribute::labels)?;
        let mut fields = self.fields(definition).ok()?;
        fields.retain(|field| matches!(field.trust, Trust::Labels(_)));
        let mut has_new_label = false;
        let visited = self.visit(|data, _| {
            has_new_label |= fields.iter().any(|field| match field.place.map(|place| data[place]) {
                Some(Datum::Text(text)) => self.charset.decode(text).is_some_and(|text| !field.trusts(&text)),
                _ => false,
            });
            Ok(())
        });
        (visited.is_ok() && has_new_label).then_some(self.commit)
    }
}
