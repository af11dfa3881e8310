//! Writes the rows of a share.

use async_trait::async_trait;

use super::encode::{Encoder, in_share};
use super::guard::{FRAME_BYTES, Written};
use super::reads::KEYS_PER_STATEMENT;
use super::{Session, compatibility, foreign};
use crate::model::{Column, ColumnType, Layout, Result, Row, RowBatch};
use crate::mysql::sql;
use crate::sink::guarded::{self, Writer};
use crate::sink::keys::handle_columns;
use crate::sink::watch::{Effect, Guard};
use crate::sink::{Target, stored_by};

const STATEMENT_BYTES: usize = 1 << 20;
/// Below this, the extra round trip of `LOAD DATA` costs more than it saves.
const ROWS_WORTH_LOADING: usize = 32;
/// The same for the stream, where it deletes the rows that it replaces.
const CHANGES_WORTH_LOADING: usize = 1000;
/// A file takes two round trips, and need not fit `max_allowed_packet`.
const FILE_BYTES: usize = 4 << 20;
const TOO_LARGE: &str = "it is larger than the sink's max_allowed_packet";
pub const DUPLICATE: u16 = 1062;
/// What the upsert's own check of the key raises.
const OUT_OF_RANGE: u16 = 1690;
const NO_LOCAL_INFILE: [u16; 2] = [1148, 3948];

impl Session {
    async fn load_file(&mut self, encoder: &Encoder<'_>, mut rows: &[Row<'_>]) -> Result<()> {
        let statement = encoder.load_statement();
        let mut file = buffer(rows, FILE_BYTES);
        while !rows.is_empty() {
            let mut taken = 0;
            file.clear();
            while taken < rows.len() && file.len() < FILE_BYTES {
                encoder.load_row(&mut file, rows[taken])?;
                taken += 1;
            }
            let written = self.write(encoder.target, Effect::Adds, statement.as_bytes(), &file).await;
            self.local_infile &= !self.connection.last_error().is_some_and(|code| NO_LOCAL_INFILE.contains(&code));
            check_warnings(encoder, &written?, &rows[..taken])?;
            rows = &rows[taken..];
        }
        Ok(())
    }

    async fn insert(&mut self, encoder: &Encoder<'_>, mut rows: &[Row<'_>]) -> Result<()> {
        let (head, tail) = encoder.insert_frame(self.connection.flavor());
        let room = self.max_packet.saturating_sub(tail.len() + FRAME_BYTES);
        let mut statement = buffer(rows, STATEMENT_BYTES);
        while !rows.is_empty() {
            let mut taken = 0;
            statement.clear();
            statement.extend(head.as_bytes());
            while taken < rows.len() && statement.len() < STATEMENT_BYTES {
                let before = statement.len();
                encoder.insert_row(&mut statement, rows[taken])?;
                if statement.len() > room {
                    statement.truncate(before);
                    break;
                }
                statement.push(b',');
                taken += 1;
            }
            if taken > 0 {
                statement.pop();
                statement.extend(tail.as_bytes());
                let written = self.write(encoder.target, Effect::Adds, &statement, &[]).await?;
                self.guard.note_insert(encoder.target);
                check_warnings(encoder, &written, &rows[..taken])?;
            } else if self.local_infile && encoder.may_replace() && encoder.may_load(rows[0]) {
                let is_keyed = !encoder.target.layout.key.is_empty();
                self.guard.is_meddled |= is_keyed && !self.guard.has_no_insert_trigger(encoder.target);
                self.load_file(encoder, &rows[..1]).await?;
            } else {
                return Err(encoder.rejected(Some(rows[0]), TOO_LARGE));
            }
            rows = &rows[taken.max(1)..];
        }
        Ok(())
    }

    /// The server parses a file much faster than a statement. But a file does not show whether it ran a trigger, so
    /// the first row of a transaction goes ahead in a statement.
    async fn put_once(&mut self, encoder: &Encoder<'_>, mut rows: &[Row<'_>], worth_loading: usize) -> Result<()> {
        let target = encoder.target;
        self.make_room(target, encoder, rows).await?;
        let is_bulk = self.local_infile && rows.len() >= worth_loading && encoder.may_replace();
        if is_bulk && !self.guard.has_no_insert_trigger(target) {
            self.insert(encoder, &rows[..1]).await?;
            rows = &rows[1..];
        }
        let is_bulk = is_bulk && self.guard.has_no_insert_trigger(target);
        let (loaded, inserted): (Vec<_>, Vec<_>) = rows.iter().partition(|row| is_bulk && encoder.may_load(**row));
        for rows in with_few_warnings(encoder, &loaded, self.max_warnings) {
            self.load_file(encoder, rows).await?;
        }
        for rows in with_few_warnings(encoder, &inserted, self.max_warnings) {
            self.insert(encoder, rows).await?;
        }
        Ok(())
    }

    /// Removes the rows that stand in the way on a secondary unique key. Each is out of date, or newer than `rows`;
    /// either way the stream has yet to apply its latest change, which brings it back.
    async fn make_room(&mut self, target: &Target, encoder: &Encoder<'_>, rows: &[Row<'_>]) -> Result<()> {
        if target.layout.key.is_empty() {
            return Ok(());
        }
        for index in compatibility::other_unique_keys(&target.layout, &target.table) {
            for rows in rows.chunks(KEYS_PER_STATEMENT) {
                let mut statement = delete_where(encoder);
                statement.extend(b"(FALSE");
                for row in rows {
                    statement.extend(b" OR ");
                    encoder.displaced_by(&mut statement, index, *row)?;
                }
                statement.push(b')');
                self.write(target, Effect::Removes, &statement, &[]).await?;
            }
        }
        Ok(())
    }
}

/// A warning means that the server changed a value. Its text may quote the value, so only the column is passed on.
pub fn check_warnings(encoder: &Encoder<'_>, written: &Written, rows: &[Row<'_>]) -> Result<()> {
    const TRUNCATED: u32 = 1265;
    let Written { outcome, warnings, .. } = written;
    if outcome.warnings == 0 {
        return Ok(());
    }
    if warnings.len() < outcome.warnings.into() || outcome.warnings == u16::MAX {
        return Err(encoder.rejected(None, "the server gave more warnings than it lists"));
    }
    for warning in warnings.rows() {
        let (code, text) = (warning.parse(1).unwrap_or(0), warning.text(2));
        let (text, number) = text.rsplit_once(" at row ").unwrap_or((&text, ""));
        let named = |column: &&Column| {
            text.ends_with(&format!(" '{}'", column.name)) || text.ends_with(&format!(".`{}`", column.name))
        };
        let column = encoder.slots.iter().map(|slot| slot.column).find(named);
        // We send only positions that exist, so this is the source's own error value, stored as it is.
        let is_enum_error = code == TRUNCATED && column.is_some_and(|column| is_enum(&column.kind));
        if !is_enum_error && !written.is_harmless(warning) {
            let row = number.parse::<usize>().ok().and_then(|number| rows.get(number.checked_sub(1)?));
            let place = column.map_or("the server".into(), |column| format!("column {}", column.name));
            return Err(encoder.rejected(row.copied(), &format!("{place} would change a value (warning {code})")));
        }
    }
    Ok(())
}

/// Large enough for a statement of these rows, if they are short. To grow would copy it again and again.
fn buffer(rows: &[Row<'_>], limit: usize) -> Vec<u8> {
    Vec::with_capacity((rows.len() * 512).min(limit + limit / 8))
}

fn is_enum(kind: &ColumnType) -> bool {
    matches!(kind, ColumnType::Enum { .. })
}

/// Each ENUM error value raises a warning or two, and all of a statement's warnings must fit the server's list.
fn with_few_warnings<'a, 'r>(encoder: &Encoder<'_>, rows: &'a [Row<'r>], most: usize) -> Vec<&'a [Row<'r>]> {
    let enums: Vec<_> = encoder.slots.iter().filter(|slot| is_enum(&slot.column.kind)).map(|slot| slot.index).collect();
    let mut warnings = 0;
    let ends_a_run = |row: &Row<'_>| {
        warnings += 2 * enums.iter().filter(|column| row.get(**column) == Some(b"0")).count();
        let is_full = warnings > most / 2;
        warnings *= usize::from(!is_full);
        is_full
    };
    rows.split_inclusive(ends_a_run).collect()
}

fn delete_where(encoder: &Encoder<'_>) -> Vec<u8> {
    format!("DELETE FROM {} WHERE {} AND ", encoder.table, encoder.in_share()).into_bytes()
}

#[async_trait]
impl Writer for Session {
    fn guard(&mut self) -> &mut Guard {
        &mut self.guard
    }

    fn as_stored(&self, layout: &Layout, rows: &[Row<'_>]) -> RowBatch {
        stored_by(foreign::read_back, &self.policy, layout, rows.iter().copied())
    }

    async fn name_meddlers(&mut self, target: &Target) -> Result<String> {
        let mut names = self.trigger_names(&target.table.name).await?;
        names.extend(guarded::sighting(self, target).await?.traits.meddlers.iter().cloned());
        if names.is_empty() {
            let table = sql::text(&target.table.name.table);
            return Ok(format!("a trigger (SHOW TRIGGERS LIKE {table} names it to a user with the TRIGGER privilege)"));
        }
        Ok(names.join(" or "))
    }

    async fn put(&mut self, target: &Target, rows: &[Row<'_>], are_mostly_new: bool) -> Result<()> {
        if let Some(replaced) = foreign::replace(&self.policy, &target.layout, rows)? {
            return self.put(target, &replaced.rows().collect::<Vec<_>>(), are_mostly_new).await;
        }
        let encoder = Encoder::new(target)?;
        let worth_loading = if are_mostly_new { ROWS_WORTH_LOADING } else { CHANGES_WORTH_LOADING };
        for _ in 0..if target.layout.key.is_empty() { 1 } else { guarded::DUPLICATE_TRIES } {
            let Err(problem) = self.put_once(&encoder, rows, worth_loading).await else { return Ok(()) };
            match (self.connection.last_error(), encoder.own_unique_keys().join(" or ")) {
                (Some(DUPLICATE), _) => {}
                (Some(OUT_OF_RANGE), keys) if !keys.is_empty() => {
                    return Err(encoder.rejected(None, &format!("it would overwrite another on the unique key {keys}")));
                }
                _ => return Err(problem),
            }
        }
        Err(encoder.rejected(None, "it gives a duplicate in a unique key, there or in a table that a trigger fills"))
    }

    async fn set(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        if let Some(replaced) = foreign::replace(&self.policy, &target.layout, rows)? {
            return self.set(target, columns, &replaced.rows().collect::<Vec<_>>()).await;
        }
        self.patch_rows(target, columns, rows).await
    }

    async fn remove(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<()> {
        let rows: Vec<_> = rows.iter().copied().filter(|row| foreign::has_storable_key(&target.layout, *row)).collect();
        let encoder = Encoder::new(target)?;
        for rows in rows.chunks(KEYS_PER_STATEMENT) {
            let mut statement = delete_where(&encoder);
            encoder.has_key(&mut statement, rows)?;
            self.write(target, Effect::Removes, &statement, &[]).await?;
        }
        Ok(())
    }

    async fn remove_one(&mut self, target: &Target, row: Row<'_>) -> Result<bool> {
        if let Some(replaced) = foreign::replace(&self.policy, &target.layout, &[row])? {
            return self.remove_one(target, replaced.row(0)).await;
        }
        let encoder = Encoder::new(target)?;
        let mut statement = delete_where(&encoder);
        encoder.equals(&mut statement, row)?;
        statement.extend(b" LIMIT 1");
        if statement.len() + FRAME_BYTES >= self.max_packet {
            return Err(encoder.rejected(Some(row), TOO_LARGE));
        }
        Ok(self.write(target, Effect::Removes, &statement, &[]).await?.outcome.affected == 1)
    }

    async fn remove_all(&mut self, target: &Target) -> Result<()> {
        let statement = format!("DELETE FROM {} WHERE {}", sql::table(&target.table.name), in_share(target));
        self.write(target, Effect::Removes, statement.as_bytes(), &[]).await.map(drop)
    }

    async fn remove_handles(&mut self, target: &Target, handles: &[Row<'_>]) -> Result<()> {
        let (encoder, columns) = (Encoder::new(target)?, handle_columns(target)?);
        for handles in handles.chunks(KEYS_PER_STATEMENT) {
            let mut statement = delete_where(&encoder);
            sql::has_values(&mut statement, &columns, handles)?;
            self.write(target, Effect::Removes, &statement, &[]).await?;
        }
        Ok(())
    }
}
