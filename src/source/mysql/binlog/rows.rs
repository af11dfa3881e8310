//! Row events, decoded straight into a batch.

use std::sync::Arc;

use bytes::Bytes;

use super::cursor::{Cursor, Malformed, Parsed};
use super::dialect::Dialect;
use super::table_map::{Storage, TableMap};
use super::{compression, values};
use crate::model::{ColumnType, IndexKind, Problem, Reason, Result, RowBatch, TableDefinition, TableName};
use crate::mysql::Wire;
use crate::source::{ChangeKind, RowEvent};

const FLAG_NO_FOREIGN_KEY_CHECKS: u16 = 0x2;
/// From MySQL 9.6 on: the server and not the engine has run the foreign keys, and has logged what they did.
const FLAG_LOGS_CASCADES: u16 = 0x10;

#[allow(clippy::struct_excessive_bools, reason = "they are the event's flags")]
pub struct RowImages {
    pub table_id: u64,
    /// The table ids of this statement may mean other tables in the next.
    pub ends_statement: bool,
    kind: ChangeKind,
    width: usize,
    has_every_column: bool,
    /// Each after image starts with options, and may hold differences in place of JSON values.
    partial_json: bool,
    hides_cascades: bool,
    images: Bytes,
}

impl RowImages {
    pub fn parse(code: u8, kind: ChangeKind, body: &Bytes) -> Parsed<Self> {
        let mut input = Cursor(body);
        let (table_id, flags) = (input.little(6)?, input.u16()?);
        if matches!(code, 30..=32 | 39 | 169..=171) {
            let extra = input.length(2)?.checked_sub(2).ok_or(Malformed)?;
            input.take(extra)?;
        }
        let width = input.packed()?;
        let mut has_every_column = true;
        for _ in 0..if kind == ChangeKind::Update { 2 } else { 1 } {
            let present = input.take(width.div_ceil(8))?;
            has_every_column &= (0..width).all(|column| is_set(present, column));
        }
        let images = match input.0 {
            packed if code >= 166 => compression::inflate_event(packed)?.into(),
            short if short.len() < Wire::LONG_PACKET => Bytes::copy_from_slice(short),
            long => body.slice_ref(long),
        };
        let (ends_statement, partial_json) = (flags & 1 != 0, code == 39);
        let hides_cascades = flags & (FLAG_NO_FOREIGN_KEY_CHECKS | FLAG_LOGS_CASCADES) == 0;
        Ok(Self { table_id, ends_statement, kind, width, has_every_column, partial_json, hides_cascades, images })
    }

    pub fn is_empty(&self) -> bool {
        self.images.is_empty()
    }
}

pub struct Rows {
    pub map: Arc<TableMap>,
    pub images: RowImages,
    pub dialect: Dialect,
    /// A rollback followed in the log. It undid the rows, unless their table has no transactions.
    pub rolled_back: bool,
}

impl RowEvent for Rows {
    fn table(&self) -> &TableName {
        &self.map.name
    }

    fn kind(&self) -> ChangeKind {
        self.images.kind
    }

    fn hides_cascades(&self) -> bool {
        self.images.hides_cascades && !self.rolled_back
    }

    fn decode(&self, definition: &TableDefinition, out: &mut RowBatch) -> Result<()> {
        if self.rolled_back && definition.transactional {
            return Ok(());
        }
        let columns = self.map.columns().map_err(|Malformed| {
            Reason::UnsupportedType.because(
                "the log stores a column in a form that is not known. Rebuild the table with ALTER TABLE FORCE",
            )
        })?;
        self.check_fit(columns, definition)?;
        if !self.images.has_every_column {
            return Err(Reason::UnsupportedEvent.because(
                "a change was logged without all of its columns. Set binlog_row_image to FULL, on the source and \
                 in every session that writes the table",
            ));
        }
        let mut input = Cursor(&self.images.images);
        // Most events hold one change, whose numbers are a little longer as text.
        let rows = 1 + usize::from(self.images.kind == ChangeKind::Update);
        out.reserve(rows, input.0.len() + 4 * rows * columns.len());
        while !input.is_empty() {
            self.read_row(&mut input, columns, definition, out).map_err(damaged)?;
            if self.images.kind == ChangeKind::Update {
                if self.images.partial_json && has_differences(&mut input, columns).map_err(damaged)? {
                    return Err(Reason::UnsupportedEvent.because(
                        "a change was logged as a part of a JSON value. Set binlog_row_value_options to '', on the \
                         source and in every session that writes the table",
                    ));
                }
                self.read_row(&mut input, columns, definition, out).map_err(damaged)?;
            }
        }
        Ok(())
    }
}

impl Rows {
    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.map.size() + self.images.images.len()
    }

    fn check_fit(&self, columns: &[Storage], definition: &TableDefinition) -> Result<()> {
        let changed = |detail: String| {
            Err(Reason::SchemaChanged.because(format!("the table's definition has changed: in the log, {detail}")))
        };
        let hidden = columns.get(definition.columns.len()..).filter(|hidden| self.can_hide(hidden, definition));
        if hidden.is_none() || columns.is_empty() || columns.len() != self.images.width {
            return changed(format!("it has {} columns and not {}", self.images.width, definition.columns.len()));
        }
        for (storage, column) in columns.iter().zip(&definition.columns) {
            if !storage.fits(&column.kind) {
                return changed(format!("column {} has another type", column.name));
            }
            // MariaDB logs its own old fractions under MySQL's old types, with nothing that gives their length.
            if matches!(column.kind, ColumnType::Unsupported { .. })
                && matches!(storage, Storage::OldTime | Storage::OldDateTime | Storage::OldTimestamp)
            {
                return Err(Reason::UnsupportedType.because(format!(
                    "column {} is in MariaDB 5.3's format. Rebuild the table with ALTER TABLE FORCE",
                    column.name
                )));
            }
        }
        Ok(())
    }

    /// Some indexes are built on columns that the catalog does not show. They come last.
    fn can_hide(&self, hidden: &[Storage], definition: &TableDefinition) -> bool {
        let indexes = definition.indexes.iter();
        if self.dialect == Dialect::MariaDb {
            hidden.iter().all(|storage| *storage == Storage::Integer { bytes: 8 })
                && hidden.len() <= indexes.filter(|index| index.kind == IndexKind::Unique).count()
        } else {
            hidden.len() <= indexes.flat_map(|index| &index.parts).filter(|part| part.column.is_empty()).count()
        }
    }

    fn read_row(
        &self,
        input: &mut Cursor<'_>,
        columns: &[Storage],
        definition: &TableDefinition,
        out: &mut RowBatch,
    ) -> Parsed<()> {
        let nulls = input.take(columns.len().div_ceil(8))?;
        for (index, storage) in columns.iter().enumerate() {
            let stored = if is_set(nulls, index) { None } else { Some(values::take(input, *storage)?) };
            let Some(column) = definition.columns.get(index) else { continue };
            match (stored, &column.kind) {
                (None, _) | (_, ColumnType::Unsupported { .. }) => out.push(None),
                (Some(stored), kind) => {
                    out.push_with(|out| values::write(out, stored, *storage, kind, self.dialect))?;
                }
            }
        }
        Ok(())
    }
}

fn has_differences(input: &mut Cursor<'_>, columns: &[Storage]) -> Parsed<bool> {
    if input.packed()? == 0 {
        return Ok(false);
    }
    let count = columns.iter().filter(|storage| matches!(storage, Storage::Json { .. })).count();
    let partial = input.take(count.div_ceil(8))?;
    Ok((0..count).any(|column| is_set(partial, column)))
}

fn is_set(bits: &[u8], index: usize) -> bool {
    bits.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 != 0)
}

fn damaged(_: Malformed) -> Problem {
    Reason::UnsupportedEvent.because("the log holds a row that cannot be read, so the table needs a new copy")
}
