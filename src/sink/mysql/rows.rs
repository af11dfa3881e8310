//! The statements for each operation on a share.

use async_trait::async_trait;

use super::conversions::is_enum;
use super::encode::{Encoder, NOW, in_share, is_live};
use super::reads::KEYS_PER_STATEMENT;
use super::{Session, columns, compatibility, foreign, patch, types};
use crate::model::{Cause, Result, Row, RowBatch, TargetLayout};
use crate::mysql::sql;
use crate::sink::guarded::DUPLICATE_TRIES;
use crate::sink::keys::{handle_columns, unproven_keys};
use crate::sink::pipeline::{
    FRAME_BYTES, Pipeline, Refusal, Reply, SCRIPT_BYTES, SqlWriter, Statement, Triggers, sighting,
};
use crate::sink::watch::{Effect, Guard};
use crate::sink::{Operation, Target, stored_by};

/// Below this, the extra round trip of `LOAD DATA` costs more than it saves.
const ROWS_WORTH_LOADING: usize = 32;
/// The same for the stream, where it deletes the rows that it replaces.
const CHANGES_WORTH_LOADING: usize = 1000;
/// A file takes two round trips, and need not fit `max_allowed_packet`.
const FILE_BYTES: usize = 4 << 20;
const TOO_LARGE: &str = "it is larger than the sink's max_allowed_packet";

/// A row as it was given, and with NULL in place of the values that MySQL cannot store.
#[derive(Clone, Copy)]
struct Outgoing<'a, 'v> {
    given: Row<'a>,
    sent: Row<'v>,
}

fn outgoing<'a: 'v, 'v>(rows: &[Row<'a>], replaced: Option<&'v RowBatch>) -> Vec<Outgoing<'a, 'v>> {
    let pair =
        |(at, given): (usize, &Row<'a>)| Outgoing { given: *given, sent: replaced.map_or(*given, |it| it.row(at)) };
    rows.iter().enumerate().map(pair).collect()
}

/// Takes as many of the rows as fit in one file.
fn load_statement<'a>(encoder: &Encoder<'a>, rows: &mut &[Outgoing<'a, '_>]) -> Result<Statement<'a>> {
    let (mut file, mut taken) = (buffer(rows.len(), FILE_BYTES), Vec::new());
    while let Some(row) = (file.len() < FILE_BYTES).then(|| rows.split_off_first()).flatten() {
        encoder.load_row(&mut file, row.sent)?;
        taken.push(row.given);
    }
    Ok(Statement::new(encoder.target, Effect::Adds, encoder.load_statement()).with_input(file).with_rows(taken))
}

impl Session {
    /// Takes as many of the rows as fit in one statement, and at least one.
    fn insert_statement<'a>(&self, encoder: &Encoder<'a>, rows: &mut &[Outgoing<'a, '_>]) -> Result<Statement<'a>> {
        let (head, tail) = encoder.insert_frame(self.connection.flavor());
        let room = self.max_packet.saturating_sub(tail.len() + FRAME_BYTES);
        let (mut text, mut taken) = (buffer(rows.len(), SCRIPT_BYTES), Vec::new());
        text.extend(head.as_bytes());
        while let Some(row) = rows.first().filter(|_| text.len() < SCRIPT_BYTES) {
            let before = text.len();
            encoder.insert_row(&mut text, row.sent)?;
            if text.len() > room {
                text.truncate(before);
                break;
            }
            text.push(b',');
            taken.extend(rows.split_off_first().map(|row| row.given));
        }
        if !taken.is_empty() {
            text.pop();
            text.extend(tail.as_bytes());
            // REPLACE counts each row that it inserts, and each that it deletes.
            let harmless_matches = if encoder.replaces { taken.len() as u64 } else { u64::MAX };
            let mut statement = Statement::new(encoder.target, Effect::Adds, text).with_rows(taken);
            statement.harmless_matches = harmless_matches;
            return Ok(statement);
        }
        let mut large = rows.split_off(..1).unwrap_or_default();
        if !(self.local_infile && encoder.may_replace() && encoder.may_load(large[0].sent)) {
            return Err(encoder.rejected(Some(large[0].given), TOO_LARGE));
        }
        let mut statement = load_statement(encoder, &mut large)?;
        statement.triggers = if encoder.target.layout.key.is_empty() { Triggers::Told } else { Triggers::Hidden };
        Ok(statement)
    }

    /// The server parses a file much faster than a statement. But a file does not show whether it ran a trigger, so
    /// the first row goes ahead in a statement.
    async fn put_once<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        encoder: &Encoder<'a>,
        mut rows: &[Outgoing<'a, '_>],
        worth_loading: usize,
    ) -> Result<()> {
        let target = encoder.target;
        self.make_room(pipeline, encoder, rows).await?;
        let mut is_bulk = self.local_infile
            && rows.len() >= worth_loading
            && encoder.may_replace()
            && !encoder.replacing_moves_time();
        // Rows that cannot be loaded would fall out of their order.
        is_bulk &= !target.layout.system.is_history || rows.iter().all(|row| encoder.may_load(row.sent));
        if is_bulk {
            // A file deletes and inserts the rows that it replaces, which a trigger would tell from an update.
            let is_plain = self.guard.watch.inserts_plainly(target) && !self.guard.watch.is_troublesome(target);
            let mut first = self.insert_statement(encoder, &mut rows.split_off(..1).unwrap_or_default())?;
            first.triggers = if is_plain && first.input.is_empty() { Triggers::PresumedAbsent } else { first.triggers };
            pipeline.push(self, first).await?;
            if !is_plain {
                pipeline.flush(self).await?;
                is_bulk = self.guard.watch.inserts_plainly(target);
            }
        }
        let (loaded, inserted): (Vec<_>, Vec<_>) = rows.iter().partition(|row| is_bulk && encoder.may_load(row.sent));
        for (rows, is_loaded) in [(loaded, true), (inserted, false)] {
            for mut rows in with_few_warnings(encoder, &rows, self.max_warnings) {
                while !rows.is_empty() {
                    let statement = if is_loaded {
                        load_statement(encoder, &mut rows)?
                    } else {
                        self.insert_statement(encoder, &mut rows)?
                    };
                    pipeline.push(self, statement).await?;
                }
            }
        }
        Ok(())
    }

    async fn put<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        target: &'a Target,
        given: &[Row<'a>],
        worth_loading: usize,
    ) -> Result<()> {
        let (mut encoder, replaced) = (Encoder::new(target)?, foreign::replace(&self.policy, &target.layout, given)?);
        let rows = outgoing(given, replaced.as_ref());
        if !pipeline.is_alone {
            return self.put_once(pipeline, &encoder, &rows, worth_loading).await;
        }
        for _ in 0..if target.layout.key.is_empty() { 1 } else { DUPLICATE_TRIES } {
            let send = async {
                // The rows' own old forms go first, so that only other rows count as displaced.
                if encoder.replaces {
                    for statement in self.statements(target, &Operation::Delete(given.to_vec()))? {
                        pipeline.push(self, statement).await?;
                    }
                }
                self.put_once(pipeline, &encoder, &rows, worth_loading).await?;
                pipeline.flush(self).await
            };
            match send.await {
                Err(problem) if problem.cause == Cause::Duplicate => {
                    encoder.replaces = encoder.has_unproven_keys() && encoder.own_unique_keys().is_empty();
                }
                outcome => return outcome,
            }
        }
        let cause = "it gives a duplicate in a unique key, there or in a table that a trigger fills";
        Err(encoder.rejected(None, cause))
    }

    /// Removes the rows that stand in the way on a secondary unique key. Each is out of date, or newer than `rows`;
    /// either way the stream has yet to apply its latest change, which brings it back.
    async fn make_room<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        encoder: &Encoder<'a>,
        rows: &[Outgoing<'_, '_>],
    ) -> Result<()> {
        let Target { layout, table } = encoder.target;
        let unproven: Vec<_> = unproven_keys(layout, table, types::keeps_apart).collect();
        for index in compatibility::other_unique_keys(layout, table).filter(|index| !unproven.contains(index)) {
            for rows in rows.chunks(KEYS_PER_STATEMENT).filter(|_| !layout.key.is_empty()) {
                let statement = delete_where(encoder.target, |out| {
                    out.extend(b"(FALSE");
                    for row in rows {
                        out.extend(b" OR ");
                        encoder.displaced_by(out, index, row.sent)?;
                    }
                    out.push(b')');
                    Ok(())
                })?;
                pipeline.push(self, statement).await?;
            }
        }
        Ok(())
    }

    /// The statements of any operation but a put, which are small beside its rows.
    fn statements<'a>(&self, target: &'a Target, operation: &Operation<'a>) -> Result<Vec<Statement<'a>>> {
        let layout = &target.layout;
        let by_columns = |columns: &[usize], rows: &[Row<'_>]| {
            let encoder = Encoder::new(target)?;
            let statement = |rows| delete_where(target, |out| encoder.matches(out, columns, rows));
            rows.chunks(KEYS_PER_STATEMENT).map(statement).collect()
        };
        match operation {
            Operation::Put(_) | Operation::Load(_) => Ok(Vec::new()),
            Operation::Clear => Ok(vec![delete_where(target, |out| {
                out.extend(b"TRUE");
                Ok(())
            })?]),
            Operation::ClearSome(limit) => {
                let statement =
                    format!("DELETE FROM {} WHERE {} LIMIT {limit}", sql::table(&target.table.name), in_share(target));
                Ok(vec![Statement::new(target, Effect::Removes, statement)])
            }
            Operation::Delete(rows) => {
                let rows: Vec<_> = rows.iter().copied().filter(|row| foreign::has_storable_key(layout, *row)).collect();
                by_columns(&layout.key_columns(), &rows)
            }
            Operation::DeleteMatching(columns, rows) => by_columns(columns, rows),
            Operation::DeleteHandles(handles) => {
                let columns = handle_columns(target)?;
                let statement = |handles| delete_where(target, |out| sql::has_values(out, &columns, handles));
                handles.chunks(KEYS_PER_STATEMENT).map(statement).collect()
            }
            Operation::DeleteOne(row) => {
                let (encoder, replaced) = (Encoder::new(target)?, foreign::replace(&self.policy, layout, &[*row])?);
                let mut statement =
                    delete_where(target, |out| encoder.equals(out, replaced.as_ref().map_or(*row, |it| it.row(0))))?;
                statement.text.extend(b" LIMIT 1");
                if statement.text.len() + FRAME_BYTES >= self.max_packet {
                    return Err(encoder.rejected(Some(*row), TOO_LARGE));
                }
                Ok(vec![statement])
            }
            Operation::Patch(columns, rows) => {
                let (encoder, replaced) = (Encoder::new(target)?, foreign::replace(&self.policy, layout, rows)?);
                let (rows, mut statements) = (outgoing(rows, replaced.as_ref()), Vec::new());
                for mut rows in with_few_warnings(&encoder, &rows, self.max_warnings) {
                    while !rows.is_empty() {
                        let sent = rows.iter().map(|row| row.sent);
                        let Some((text, count)) = patch::statement(&encoder, columns, sent)? else { break };
                        // The server numbers the rows of an UPDATE as it finds them, so only a lone one can be named.
                        let named = rows.split_off(..count).filter(|_| count == 1).map(|rows| rows[0].given);
                        statements.push(Statement::new(target, Effect::Keeps, text).with_rows(named));
                    }
                }
                Ok(statements)
            }
            Operation::Fill(column, value) => Ok(vec![columns::fill(&self.policy, target, column, *value)?]),
            Operation::Move(from, to) => Ok(vec![columns::move_values(target, from, to)]),
        }
    }
}

/// Large enough for a statement of so many rows, if they are short. To grow would copy it again and again.
fn buffer(rows: usize, limit: usize) -> Vec<u8> {
    Vec::with_capacity((rows * 512).min(limit + limit / 8))
}

/// Each ENUM error value raises a warning or two, and all of a statement's warnings must fit the server's list.
fn with_few_warnings<'s, 'a, 'v>(
    encoder: &Encoder<'_>,
    rows: &'s [Outgoing<'a, 'v>],
    most: usize,
) -> Vec<&'s [Outgoing<'a, 'v>]> {
    let enums: Vec<_> = encoder.slots.iter().filter(|slot| is_enum(&slot.column.kind)).map(|slot| slot.index).collect();
    let mut warnings = 0;
    let ends_a_run = |row: &Outgoing<'_, '_>| {
        warnings += 2 * enums.iter().filter(|column| row.sent.get(**column) == Some(b"0")).count();
        let is_full = warnings > most / 2;
        warnings *= usize::from(!is_full);
        is_full
    };
    rows.split_inclusive(ends_a_run).collect()
}

/// Deletes those rows of the share for which the written condition holds.
fn delete_where(target: &Target, condition: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Statement<'_>> {
    let marks: Vec<_> = target.marks().map(|column| column.name.as_str()).collect();
    let table = sql::table(&target.table.name);
    let head = match marks.iter().map(|name| format!("{} = {NOW}", sql::name(name))).collect::<Vec<_>>().join(", ") {
        set if set.is_empty() => format!("DELETE FROM {table}"),
        set => format!("UPDATE {table} SET {set}{}", columns::keep_clocks(target, &marks)),
    };
    let mut text = format!("{head} WHERE {} AND ", is_live(target)).into_bytes();
    condition(&mut text).map(|()| Statement::new(target, Effect::Removes, text))
}

#[async_trait]
impl SqlWriter for Session {
    fn guard(&mut self) -> &mut Guard {
        &mut self.guard
    }

    fn script_bytes(&self) -> usize {
        SCRIPT_BYTES.min(self.max_packet)
    }

    fn as_stored(&self, layout: &TargetLayout, rows: &[Row<'_>]) -> RowBatch {
        stored_by(foreign::read_back, &self.policy, layout, rows.iter().copied())
    }

    async fn name_meddlers(&mut self, target: &Target) -> Result<String> {
        let mut names = self.trigger_names(&target.table.name).await?;
        names.extend(sighting(self, target).await?.traits.meddlers.iter().cloned());
        if self.guard.watch.has_hidden_warnings(target) {
            names.push("a column's type (raise the sink's max_error_count to have it named)".into());
        }
        if names.is_empty() {
            let table = sql::text(&target.table.name.table);
            let from = target
                .layout
                .share
                .target
                .schema
                .as_ref()
                .map(|it| format!("FROM {} ", sql::name(it)))
                .unwrap_or_default();
            return Ok(format!(
                "a trigger (SHOW TRIGGERS {from}LIKE {table} names it to a user with the TRIGGER privilege)"
            ));
        }
        Ok(names.join(" or "))
    }

    async fn queue<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        target: &'a Target,
        operation: &Operation<'a>,
    ) -> Result<()> {
        match operation {
            Operation::Put(rows) => self.put(pipeline, target, rows, CHANGES_WORTH_LOADING).await,
            Operation::Load(rows) => self.put(pipeline, target, rows, ROWS_WORTH_LOADING).await,
            _ => {
                for statement in self.statements(target, operation)? {
                    pipeline.push(self, statement).await?;
                }
                Ok(())
            }
        }
    }

    async fn send(&mut self, statements: &[Statement<'_>]) -> (Vec<Reply>, Option<Refusal>) {
        self.send_script(statements).await
    }
}
