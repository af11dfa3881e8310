//! The statements for each operation on a share.

use async_trait::async_trait;

use super::encode::{Encoder, Sets, Slot, added, in_share, is_in, is_live, list, prints_as, source_value};
use super::room::make_room;
use super::{Session, columns, names, values};
use crate::model::{Cause, Column, IndexKind, Result, Row, RowBatch, TargetLayout};
use crate::postgres::sql;
use crate::sink::keys::patched_columns;
use crate::sink::pipeline::{Pipeline, Refusal, Reply, SqlWriter, Statement, has_meddlers, sighting};
use crate::sink::watch::{Effect, Guard};
use crate::sink::{Operation, Target, guarded, stored_by};

/// A COPY that meets a row which exists is work lost, and in a resync each one would. So after a conflict the next
/// loads are upserts, twice as many each time.
#[derive(Default)]
pub struct Conflicts {
    table: String,
    streak: u32,
    upserts_due: u32,
}

impl Conflicts {
    fn advise_copy(&mut self, table: &str) -> bool {
        if self.table != table {
            *self = Self { table: table.into(), ..Self::default() };
        }
        let due = self.upserts_due;
        self.upserts_due = due.saturating_sub(1);
        due == 0
    }

    fn note(&mut self, has_met_rows: bool) {
        self.streak = if has_met_rows { (self.streak + 1).min(7) } else { 0 };
        self.upserts_due = (1 << self.streak) / 2;
    }
}

fn assignments(from: &str, slots: &[&Slot<'_>]) -> String {
    slots.iter().map(|slot| format!("{0} = {from}.{0}", slot.name())).collect::<Vec<_>>().join(", ")
}

fn differs(from: &str, slots: &[&Slot<'_>]) -> String {
    format!("record_image_ne(ROW({}), ROW({}))", list("t.", slots), list(&format!("{from}."), slots))
}

/// `spares_equal` leaves alone the rows that would not change, which is worth a comparison where most would not.
fn on_conflict(encoder: &Encoder<'_>, spares_equal: bool) -> String {
    let key = encoder.key();
    if key.is_empty() {
        return String::new();
    }
    let source_value =
        source_value(encoder.target).map(|source_value| format!(", {}", source_value.0)).unwrap_or_default();
    let rest: Vec<_> = encoder.written().into_iter().filter(|slot| !slot.is_key).collect();
    let (target, name) = (encoder.target, |column: &Column| names::column(&column.name));
    let own = (!rest.is_empty()).then(|| (assignments("excluded", &rest), differs("excluded", &rest)));
    let revival = target.deleted_at().map(name).map(|it| (format!("{it} = NULL"), format!("t.{it} IS NOT NULL")));
    let (mut sets, conditions): (Vec<_>, Vec<_>) = own.into_iter().chain(revival).unzip();
    sets.extend(target.synced_at().map(|column| format!("{} = now()", name(column))));
    let action = match (sets.join(", "), conditions.join(" OR ")) {
        _ if conditions.is_empty() => "NOTHING".into(),
        (set, condition) if spares_equal || target.synced_at().is_some() => {
            format!("UPDATE SET {set} WHERE {condition}")
        }
        (set, _) => format!("UPDATE SET {set}"),
    };
    format!(" ON CONFLICT ({}{source_value}) DO {action}", list("", &key))
}

impl Session {
    /// Tries again where a duplicate may come from another writer: on a second unique key, or through a trigger.
    async fn insert<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        encoder: &Encoder<'a>,
        rows: &[Row<'_>],
        spares_equal: bool,
    ) -> Result<()> {
        let target = encoder.target;
        let unique_keys = target.table.indexes.iter().filter(|index| index.kind != IndexKind::Plain).count();
        let may_meet_rows = unique_keys > 1 || self.guard.watch.is_troublesome(target);
        if pipeline.is_alone && (may_meet_rows || has_meddlers(self, target).await?) {
            for _ in 1..guarded::DUPLICATE_TRIES {
                let send = async {
                    self.set_savepoint(pipeline, target).await?;
                    self.insert_once(pipeline, encoder, rows, spares_equal).await
                };
                let outcome = send.await;
                if self.keep_unless_duplicate(pipeline, target, outcome).await? {
                    return Ok(());
                }
                for statement in self.make_room_on_computed_keys(encoder, rows).await? {
                    pipeline.push(self, statement).await?;
                }
            }
        }
        self.insert_once(pipeline, encoder, rows, spares_equal).await
    }

    /// The definition is proven first, so that a duplicate is never one of a table that has changed.
    async fn set_savepoint<'a>(&mut self, pipeline: &mut Pipeline<'a>, target: &'a Target) -> Result<()> {
        pipeline.push(self, Statement::new(target, Effect::Keeps, "SAVEPOINT attempt")).await?;
        if self.guard.is_proven(target) { Ok(()) } else { pipeline.flush(self).await }
    }

    /// Sends all that was `queued` since the savepoint. False, with none of it written, if a row is in the way.
    async fn keep_unless_duplicate<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        target: &'a Target,
        queued: Result<()>,
    ) -> Result<bool> {
        let send = async {
            queued?;
            pipeline.push(self, Statement::new(target, Effect::Keeps, "RELEASE attempt")).await?;
            pipeline.flush(self).await
        };
        match send.await {
            Err(problem) if problem.cause == Cause::Duplicate => {
                self.connection.execute("ROLLBACK TO attempt; RELEASE attempt").await.map(|_| false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    async fn insert_once<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        encoder: &Encoder<'a>,
        rows: &[Row<'_>],
        spares_equal: bool,
    ) -> Result<()> {
        let (sets, replaced) = encoder.to_write(&encoder.written(), rows)?;
        for statement in make_room(encoder, rows) {
            pipeline.push(self, Statement::new(encoder.target, Effect::Removes, statement)).await?;
        }
        let added: Vec<_> = added(encoder.target).map(|(_, value)| format!(", {}", sql::text(value))).collect();
        let head = format!("INSERT INTO {} AS t ({}) OVERRIDING SYSTEM VALUE", encoder.table, encoder.column_list());
        let tail = on_conflict(encoder, spares_equal);
        for set in sets {
            let statement = format!("{head} SELECT u.*{} FROM ({set}) u{tail}", added.concat());
            drop(set);
            pipeline.push(self, Statement::new(encoder.target, Effect::Adds, statement)).await?;
        }
        self.policy.count(replaced);
        Ok(())
    }

    async fn load<'a>(&mut self, pipeline: &mut Pipeline<'a>, encoder: &Encoder<'a>, rows: &[Row<'_>]) -> Result<()> {
        let target = encoder.target;
        let is_keyed = !target.layout.key.is_empty();
        if is_keyed && !self.conflicts.advise_copy(&encoder.table) {
            return self.insert(pipeline, encoder, rows, true).await;
        }
        let (input, replaced) = encoder.copy_input(rows)?;
        let copy = format!("COPY {} ({}) FROM STDIN", encoder.table, encoder.column_list());
        if is_keyed {
            self.set_savepoint(pipeline, target).await?;
        }
        pipeline.push(self, Statement::new(target, Effect::Adds, copy).with_input(input)).await?;
        if is_keyed {
            let has_met_rows = !self.keep_unless_duplicate(pipeline, target, Ok(())).await?;
            self.conflicts.note(has_met_rows);
            if has_met_rows {
                return self.insert(pipeline, encoder, rows, true).await;
            }
        }
        self.policy.count(replaced);
        Ok(())
    }

    async fn patch<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        encoder: &Encoder<'a>,
        columns: &[usize],
        rows: &[Row<'_>],
    ) -> Result<()> {
        let (target, key) = (encoder.target, encoder.key());
        let changed: Vec<_> = patched_columns(target, columns).into_iter().map(|at| &encoder.slots[at]).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let (sets, replaced) = encoder.to_write(&[&key[..], &changed].concat(), rows)?;
        let mut head = format!("UPDATE {} t SET {}", encoder.table, assignments("u", &changed));
        if let Some(name) = target.synced_at().map(|column| names::column(&column.name)) {
            let (old, new) =
                (list("t.", &changed), changed.iter().map(|it| format!("u.{}::{}", it.name(), it.codec.target)));
            let new = new.collect::<Vec<_>>().join(", ");
            head = format!(
                "{head}, {name} = CASE WHEN ROW({old})::text <> ROW({new})::text COLLATE \"C\" THEN now() ELSE t.{name} END"
            );
        }
        let condition = format!("{} AND ({}) = ({})", is_live(target), list("t.", &key), list("u.", &key));
        for set in sets {
            let statement = format!("{head} FROM ({set}) u WHERE {condition}");
            pipeline.push(self, Statement::new(target, Effect::Keeps, statement)).await?;
        }
        self.policy.count(replaced);
        Ok(())
    }

    /// Deletes the rows of `t` for which one of the conditions holds. Each must keep to the share.
    async fn delete<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        target: &'a Target,
        conditions: Vec<String>,
    ) -> Result<()> {
        let table = sql::table(&target.table.name);
        let marks: Vec<_> = target.marks().map(|column| format!("{} = now()", names::column(&column.name))).collect();
        for condition in conditions {
            let rows = format!("FROM {table} t WHERE {condition}");
            let statement = match marks.join(", ") {
                marks if marks.is_empty() => format!("DELETE {rows}"),
                marks => format!("UPDATE {table} t SET {marks} WHERE {condition}"),
            };
            pipeline.push(self, Statement::new(target, Effect::Removes, statement)).await?;
            if has_meddlers(self, target).await? {
                pipeline.flush(self).await?;
                self.confirm_deleted(target, format!("SELECT 1 {rows} LIMIT 1")).await?;
            }
        }
        Ok(())
    }

    async fn delete_one<'a>(&mut self, pipeline: &mut Pipeline<'a>, encoder: &Encoder<'a>, row: Row<'_>) -> Result<()> {
        let target = encoder.target;
        let mut conditions = vec![in_share(target)];
        for slot in &encoder.slots {
            let sought = row.get(slot.index).map(|value| slot.codec.sought(value, false));
            if sought == Some(None) && !self.policy.writes_null(&target.layout, slot.index) {
                return Ok(());
            }
            conditions.push(prints_as(target, slot, sought.flatten().as_deref()));
        }
        let one = format!("SELECT tableoid, ctid FROM {} t WHERE {} LIMIT 1", encoder.table, conditions.join(" AND "));
        let statement = format!("DELETE FROM {} WHERE (tableoid, ctid) = ({one} FOR UPDATE)", encoder.table);
        pipeline.push(self, Statement::new(target, Effect::Removes, statement)).await?;
        if has_meddlers(self, target).await? {
            pipeline.flush(self).await?;
            if pipeline.answers.last().is_some_and(|answer| answer.matched == 0) {
                self.confirm_deleted(target, one).await?;
            }
        }
        Ok(())
    }

    /// Fails if the query still finds a row, which a trigger must have kept.
    async fn confirm_deleted(&mut self, target: &Target, query: String) -> Result<()> {
        if self.read(target, query).await?.is_empty() {
            return Ok(());
        }
        Err(guarded::meddled(self, target, "kept a row from being deleted").await)
    }
}

fn by_handles(encoder: &Encoder<'_>, handles: &[Row<'_>]) -> Result<Vec<String>> {
    let slots = encoder.handle()?;
    let mut sets = Sets::new(&slots);
    for handle in handles {
        sets.push(&handle.values().map(|text| text.map(Into::into)).collect::<Vec<_>>());
    }
    Ok(sets.finish().iter().map(|set| is_in(encoder.target, &slots, set)).collect())
}

#[async_trait]
impl SqlWriter for Session {
    fn guard(&mut self) -> &mut Guard {
        &mut self.guard
    }

    fn as_stored(&self, layout: &TargetLayout, rows: &[Row<'_>]) -> RowBatch {
        stored_by(values::read_back, &self.policy, layout, rows.iter().copied())
    }

    async fn name_meddlers(&mut self, target: &Target) -> Result<String> {
        Ok(sighting(self, target).await?.traits.meddlers.join(" or "))
    }

    async fn queue<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        target: &'a Target,
        operation: &Operation<'a>,
    ) -> Result<()> {
        let policy = self.policy.clone();
        let encoder = || Encoder::new(target, &policy);
        let update = |text| Statement::new(target, Effect::Keeps, text);
        match operation {
            Operation::Clear => self.delete(pipeline, target, vec![is_live(target)]).await,
            Operation::ClearSome(limit) => {
                let rows = format!("FROM {} t WHERE {}", sql::table(&target.table.name), in_share(target));
                let statement = format!("DELETE {rows} AND ctid = ANY (ARRAY(SELECT ctid {rows} LIMIT {limit}))");
                pipeline.push(self, Statement::new(target, Effect::Removes, statement)).await
            }
            Operation::Delete(rows) => {
                self.delete(pipeline, target, encoder()?.matching(&target.layout.key_columns(), rows)).await
            }
            Operation::DeleteMatching(columns, rows) => {
                self.delete(pipeline, target, encoder()?.matching(columns, rows)).await
            }
            Operation::DeleteHandles(handles) => self.delete(pipeline, target, by_handles(&encoder()?, handles)?).await,
            Operation::DeleteOne(row) => self.delete_one(pipeline, &encoder()?, *row).await,
            Operation::Put(rows) => self.insert(pipeline, &encoder()?, rows, false).await,
            Operation::Load(rows) => self.load(pipeline, &encoder()?, rows).await,
            Operation::Patch(columns, rows) => self.patch(pipeline, &encoder()?, columns, rows).await,
            Operation::Fill(column, value) => {
                pipeline.push(self, update(columns::fill(&policy, target, column, *value)?)).await
            }
            Operation::Move(from, to) => pipeline.push(self, update(columns::move_values(target, from, to))).await,
        }
    }

    async fn send(&mut self, statements: &[Statement<'_>]) -> (Vec<Reply>, Option<Refusal>) {
        self.send_script(statements).await
    }
}
