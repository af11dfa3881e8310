//! Writes the rows of a share.

use async_trait::async_trait;

use super::encode::{Encoder, Sets, Slot, in_share, list, literal, tag, to_seek};
use super::types::Type;
use super::{COPY_MARK, Session, values};
use crate::model::{IndexKind, Layout, Result, Row, RowBatch};
use crate::postgres::sql;
use crate::sink::guarded::{self, Writer};
use crate::sink::keys::{displaced, other_unique_keys};
use crate::sink::watch::{Effect, Guard};
use crate::sink::{Target, stored_by};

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

fn has_second_key(target: &Target) -> bool {
    other_unique_keys(&target.layout, &target.table).next().is_some()
}

/// Holds for the rows of `t` that are in the share and, by these columns, in the set.
pub fn is_in(target: &Target, slots: &[&Slot<'_>], set: &str) -> String {
    format!("{} AND ({}) IN ({set})", in_share(target), list("t.", slots))
}

fn assignments(from: &str, slots: &[&Slot<'_>]) -> String {
    slots.iter().map(|slot| format!("{0} = {from}.{0}", slot.name())).collect::<Vec<_>>().join(", ")
}

/// `spares_equal` leaves alone the rows that would not change, which is worth a comparison where most would not.
fn on_conflict(encoder: &Encoder<'_>, spares_equal: bool) -> String {
    let key = encoder.key();
    if key.is_empty() {
        return String::new();
    }
    let tag = tag(encoder.target).map(|tag| format!(", {}", tag.0)).unwrap_or_default();
    let rest: Vec<_> = encoder.written().into_iter().filter(|slot| !slot.is_key).collect();
    let action = match (assignments("excluded", &rest), list("t.", &rest), list("excluded.", &rest)) {
        _ if rest.is_empty() => "NOTHING".into(),
        (set, old, new) if spares_equal => format!("UPDATE SET {set} WHERE record_image_ne(ROW({old}), ROW({new}))"),
        (set, ..) => format!("UPDATE SET {set}"),
    };
    format!(" ON CONFLICT ({}{tag}) DO {action}", list("", &key))
}

impl Session {
    /// Tries again where a duplicate may come from another writer: on a second unique key, or through a trigger.
    async fn insert(&mut self, encoder: &Encoder<'_>, rows: &[Row<'_>], spares_equal: bool) -> Result<()> {
        let target = encoder.target;
        let unique_keys = target.table.indexes.iter().filter(|index| index.kind != IndexKind::Plain).count();
        if unique_keys <= 1 && guarded::sighting(self, target).await?.traits.meddlers.is_empty() {
            return self.insert_once(encoder, rows, spares_equal).await;
        }
        self.write(target, Effect::Keeps, "SAVEPOINT inserting".into()).await?;
        for _ in 1..guarded::DUPLICATE_TRIES {
            match self.insert_once(encoder, rows, spares_equal).await {
                Ok(()) => return self.connection.execute("RELEASE inserting").await.map(drop),
                Err(_) if self.has_met_duplicate() => drop(self.connection.execute("ROLLBACK TO inserting").await?),
                Err(problem) => return Err(problem),
            }
        }
        self.connection.execute("RELEASE inserting").await?;
        self.insert_once(encoder, rows, spares_equal).await
    }

    async fn insert_once(&mut self, encoder: &Encoder<'_>, rows: &[Row<'_>], spares_equal: bool) -> Result<()> {
        let (sets, replaced) = encoder.to_write(&encoder.written(), rows)?;
        self.make_room(encoder, rows).await?;
        let tag = tag(encoder.target).map(|tag| format!(", {}", sql::text(tag.1))).unwrap_or_default();
        let head = format!("INSERT INTO {} AS t ({}) OVERRIDING SYSTEM VALUE", encoder.table, encoder.column_list());
        let tail = on_conflict(encoder, spares_equal);
        for set in sets {
            self.write(encoder.target, Effect::Adds, format!("{head} SELECT u.*{tag} FROM ({set}) u{tail}")).await?;
        }
        self.policy.count(replaced);
        Ok(())
    }

    /// Removes the rows that stand in the way on a second unique key. Each is out of date, or newer than `rows`;
    /// either way the stream has yet to apply its latest change, which brings it back.
    async fn make_room(&mut self, encoder: &Encoder<'_>, rows: &[Row<'_>]) -> Result<()> {
        let (Target { layout, table }, key) = (encoder.target, encoder.key());
        for index in other_unique_keys(layout, table).filter(|_| !key.is_empty()) {
            let unique = index.parts.iter().filter_map(|part| layout.position(&part.column));
            let unique: Vec<_> = unique.map(|at| &encoder.slots[at]).collect();
            let both: Vec<_> = unique.iter().filter(|slot| !slot.is_key).chain(&key).copied().collect();
            for set in to_seek(&both, rows) {
                let statement = format!(
                    "DELETE FROM {} t USING ({set}) u WHERE {} AND ({}) = ({}) AND ({}) <> ({})",
                    encoder.table,
                    in_share(encoder.target),
                    list("t.", &unique),
                    list("u.", &unique),
                    list("t.", &key),
                    list("u.", &key)
                );
                self.write(encoder.target, Effect::Removes, statement).await?;
            }
        }
        Ok(())
    }

    async fn copy(&mut self, encoder: &Encoder<'_>, rows: &[Row<'_>]) -> Result<()> {
        let (input, replaced) = encoder.copy_input(rows)?;
        let wait = self.patience + (input.len() >> 20) as u64;
        let statement = format!("{COPY_MARK}{wait} s */ COPY {} ({}) FROM STDIN", encoder.table, encoder.column_list());
        self.write_input(encoder.target, &statement, &input).await?;
        self.policy.count(replaced);
        Ok(())
    }

    /// False, with nothing written, if a row is in the way.
    async fn try_copy(&mut self, encoder: &Encoder<'_>, rows: &[Row<'_>]) -> Result<bool> {
        self.write(encoder.target, Effect::Keeps, "SAVEPOINT copying".into()).await?;
        let has_met_rows = match self.copy(encoder, rows).await {
            Err(_) if self.has_met_duplicate() => true,
            outcome => outcome.map(|()| false)?,
        };
        self.connection
            .execute(if has_met_rows { "ROLLBACK TO copying; RELEASE copying" } else { "RELEASE copying" })
            .await?;
        self.conflicts.note(has_met_rows);
        Ok(!has_met_rows)
    }

    async fn delete_sets(&mut self, encoder: &Encoder<'_>, slots: &[&Slot<'_>], sets: Vec<String>) -> Result<()> {
        for set in sets {
            self.delete_where(encoder.target, &is_in(encoder.target, slots, &set)).await?;
        }
        Ok(())
    }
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

#[async_trait]
impl Writer for Session {
    fn guard(&mut self) -> &mut Guard {
        &mut self.guard
    }

    fn as_stored(&self, layout: &Layout, rows: &[Row<'_>]) -> RowBatch {
        stored_by(values::read_back, &self.policy, layout, rows.iter().copied())
    }

    async fn name_meddlers(&mut self, target: &Target) -> Result<String> {
        Ok(guarded::sighting(self, target).await?.traits.meddlers.join(" or "))
    }

    async fn put(&mut self, target: &Target, rows: &[Row<'_>], are_mostly_new: bool) -> Result<()> {
        let encoder = Encoder::new(target, &self.policy)?;
        if !are_mostly_new {
            return self.insert(&encoder, rows, false).await;
        }
        if target.layout.key.is_empty() {
            return self.copy(&encoder, rows).await;
        }
        if self.conflicts.advise_copy(&encoder.table) && self.try_copy(&encoder, rows).await? {
            return Ok(());
        }
        self.insert(&encoder, rows, true).await
    }

    async fn set(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        let encoder = Encoder::new(target, &self.policy)?;
        let changed = encoder.written().into_iter().filter(|slot| !slot.is_key && columns.contains(&slot.index));
        let (key, changed): (_, Vec<_>) = (encoder.key(), changed.collect());
        if changed.is_empty() {
            return Ok(());
        }
        let ((sets, replaced), mut matched) = (encoder.to_write(&[&key[..], &changed].concat(), rows)?, 0);
        let head = format!("UPDATE {} t SET {}", encoder.table, assignments("u", &changed));
        let condition = format!("{} AND ({}) = ({})", in_share(target), list("t.", &key), list("u.", &key));
        for set in sets {
            match self.write(target, Effect::Keeps, format!("{head} FROM ({set}) u WHERE {condition}")).await {
                Err(_) if self.has_met_duplicate() && has_second_key(target) => return Err(displaced()),
                outcome => matched += outcome?,
            }
        }
        if matched < rows.len() as u64 && has_second_key(target) {
            return Err(displaced());
        }
        self.policy.count(replaced);
        Ok(())
    }

    async fn remove(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<()> {
        let encoder = Encoder::new(target, &self.policy)?;
        let key = encoder.key();
        self.delete_sets(&encoder, &key, to_seek(&key, rows)).await
    }

    async fn remove_one(&mut self, target: &Target, row: Row<'_>) -> Result<bool> {
        let encoder = Encoder::new(target, &self.policy)?;
        let mut conditions = vec![in_share(target)];
        for slot in &encoder.slots {
            let sought = row.get(slot.index).map(|value| slot.codec.sought(value, false));
            if sought == Some(None) && !self.policy.writes_null(&target.layout, slot.index) {
                return Ok(false);
            }
            conditions.push(prints_as(target, slot, sought.flatten().as_deref()));
        }
        let one = format!("SELECT tableoid, ctid FROM {} t WHERE {} LIMIT 1", encoder.table, conditions.join(" AND "));
        let statement = format!("DELETE FROM {} WHERE (tableoid, ctid) = ({one} FOR UPDATE)", encoder.table);
        self.guard.is_meddled = false;
        let is_deleted = self.write(target, Effect::Removes, statement).await? == 1;
        if !is_deleted && self.guard.is_meddled && !self.read(target, one).await?.is_empty() {
            return Err(guarded::meddled(self, target, "kept a row from being deleted").await);
        }
        Ok(is_deleted)
    }

    async fn remove_all(&mut self, target: &Target) -> Result<()> {
        self.delete_where(target, &in_share(target)).await
    }

    async fn remove_handles(&mut self, target: &Target, handles: &[Row<'_>]) -> Result<()> {
        let encoder = Encoder::new(target, &self.policy)?;
        let slots = encoder.handle()?;
        let mut sets = Sets::new(&slots);
        for handle in handles {
            sets.push(&handle.values().map(|text| text.map(Into::into)).collect::<Vec<_>>());
        }
        self.delete_sets(&encoder, &slots, sets.finish()).await
    }
}
