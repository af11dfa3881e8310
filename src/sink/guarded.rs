//! `Rows` for any sink: each write goes by the target as it is now, and is read back where a trigger had a hand in it.

use std::borrow::Cow;
use std::sync::Arc;

use async_trait::async_trait;

use super::echo::{self, Tally};
use super::watch::{Duties, Guard, Sighting};
use super::{Reads, Rows, Target, Targets};
use crate::model::{ColumnType, KeyPart, Layout, Problem, Reason, Result, Row, RowBatch, Severity, same_name};

/// Rows are read back so many at a time.
const ROWS_AT_ONCE: usize = 2000;
/// Up to so many rows with no key are sought by their values. For more, one pass over the share costs less.
const ROWS_WORTH_SEEKING: usize = 16;

/// Two writers may meet on a unique key, and the other has committed by the time that one fails. A duplicate that
/// comes so many times is in the rows.
pub const DUPLICATE_TRIES: u32 = 4;

/// A sink's own statements. They are as in `Rows`, for a target that is current.
#[async_trait]
pub trait Writer: Reads + Targets {
    fn guard(&mut self) -> &mut Guard;

    /// The rows as `Reads` gives them once they are stored.
    fn as_stored(&self, layout: &Layout, rows: &[Row<'_>]) -> RowBatch;

    /// What may have changed a row of the target, for a message.
    async fn name_meddlers(&mut self, target: &Target) -> Result<String>;

    async fn put(&mut self, target: &Target, rows: &[Row<'_>], are_mostly_new: bool) -> Result<()>;

    async fn set(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()>;

    async fn remove(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<()>;

    async fn remove_one(&mut self, target: &Target, row: Row<'_>) -> Result<bool>;

    async fn remove_all(&mut self, target: &Target) -> Result<()>;

    async fn remove_handles(&mut self, target: &Target, handles: &[Row<'_>]) -> Result<()>;
}

pub async fn sighting(session: &mut impl Writer, target: &Target) -> Result<Arc<Sighting>> {
    if let Some(sighting) = session.guard().sighting(target) {
        return Ok(sighting);
    }
    session.describe(&target.layout.share.table).await?;
    session.guard().sighting(target).ok_or_else(|| lost(target))
}

/// The target with the definition that was last seen. Fails if that does not fit the layout.
pub async fn current<'t>(session: &mut impl Writer, target: &'t Target) -> Result<Cow<'t, Target>> {
    let mut is_fresh = session.guard().is_proven(target);
    let sighting = loop {
        let sighting = sighting(session, target).await?;
        if sighting.table == target.table {
            return Ok(Cow::Borrowed(target));
        }
        let mut problems = session.check_target(&target.layout, &sighting.table).into_iter();
        match problems.find(|problem| problem.severity() != Severity::Advice) {
            None => break sighting,
            Some(problem) if is_fresh => return Err(problem),
            // Another session may have noted last what it saw before an ALTER.
            Some(_) => session.guard().forget(target),
        }
        is_fresh = true;
    };
    let current = Target { layout: target.layout.clone(), table: sighting.table.clone() };
    if session.has_exact_tags(target) && !session.has_exact_tags(&current) {
        return Err(Reason::TargetIncompatible.because(
            "the new collation of the target's source column may merge the rows of two sources. Make it a binary one",
        ));
    }
    Ok(Cow::Owned(current))
}

/// Judges what the first write of a transaction has found out. Unless it passes, the write must be rolled back.
pub async fn confirm(
    session: &mut impl Writer,
    target: &Target,
    duties: &Duties,
    stamp: &str,
    is_empty: bool,
) -> Result<()> {
    let (name, old) = (&target.layout.share.table, &duties.sighting);
    if is_empty {
        session.guard().watch.expect_no_rows(target);
        return Err(lost(target));
    }
    if stamp != old.stamp {
        session.describe(name).await?;
        let new = session.guard().watch.sighting(name).filter(|new| new.traits.id == old.traits.id);
        let new = new.ok_or_else(|| lost(target))?;
        if (&new.stamp[..], &new.table, &new.traits) != (stamp, &old.table, &old.traits) {
            return Err(Reason::Contention.because(format!("target {name} has changed; writing again")));
        }
    }
    session.guard().prove(target);
    Ok(())
}

fn lost(target: &Target) -> Problem {
    Reason::TargetNotFound.because(format!(
        "somebody has emptied or replaced target {}, so its tables start again",
        target.layout.share.table
    ))
}

/// `deed` reads like `changed column a of the row with key (1)`.
pub async fn meddled(session: &mut impl Writer, target: &Target, deed: &str) -> Problem {
    match session.name_meddlers(target).await {
        Ok(meddlers) => Reason::TargetIncompatible.because(format!(
            "{meddlers} of target {} {deed}, so the write was undone. Drop it, or let it change only columns that the \
             sync does not write",
            target.table.name.table
        )),
        Err(problem) => problem,
    }
}

/// Some writes can be judged only by what was there before. A server may tell of its triggers only once they have
/// run, so the first such write is made again.
struct Suspicion {
    is_known: bool,
}

impl Suspicion {
    async fn before(session: &mut impl Writer, target: &Target) -> Result<Self> {
        let is_listed = !sighting(session, target).await?.traits.meddlers.is_empty();
        let guard = session.guard();
        guard.is_meddled = false;
        Ok(Self { is_known: is_listed || guard.watch.has_fired_triggers(target) })
    }

    /// Whether the write must be checked.
    fn after(&self, guard: &Guard, target: &Target) -> Result<bool> {
        if guard.is_meddled && !self.is_known {
            guard.watch.note_triggers(target, true);
            let name = &target.layout.share.table;
            return Err(Reason::Contention.because(format!("target {name} has a trigger; writing again with checks")));
        }
        Ok(guard.is_meddled)
    }
}

async fn put(session: &mut impl Writer, target: &Target, rows: &[Row<'_>], are_mostly_new: bool) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let target = &*current(session, target).await?;
    if target.layout.key.is_empty() {
        return append(session, target, rows, are_mostly_new).await;
    }
    session.guard().is_meddled = false;
    session.put(target, rows, are_mostly_new).await?;
    if session.guard().is_meddled {
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let expected = session.as_stored(&target.layout, rows);
            expect(session, target, rows, &expected).await?;
        }
    }
    Ok(())
}

/// Fails unless the keys of `rows` have just the `expected` rows.
async fn expect(session: &mut impl Writer, target: &Target, rows: &[Row<'_>], expected: &RowBatch) -> Result<()> {
    let found = session.read_rows(target, rows).await?;
    match echo::difference(target, expected, &found) {
        Some(deed) => Err(meddled(session, target, &deed).await),
        None => Ok(()),
    }
}

/// With no key to find a row by, the rows that equal it are counted before and after.
async fn append(session: &mut impl Writer, target: &Target, rows: &[Row<'_>], are_mostly_new: bool) -> Result<()> {
    let suspicion = Suspicion::before(session, target).await?;
    let expected = if suspicion.is_known { session.as_stored(&target.layout, rows) } else { RowBatch::new(0) };
    let mut tally = Tally::of(target, &expected);
    if suspicion.is_known {
        count(session, target, rows, |row| tally.found_before(row)).await?;
    }
    session.put(target, rows, are_mostly_new).await?;
    if !suspicion.after(session.guard(), target)? {
        session.guard().watch.note_triggers(target, false);
        return Ok(());
    }
    count(session, target, rows, |row| tally.found_after(row)).await?;
    if tally.is_met() { Ok(()) } else { Err(meddled(session, target, "changed or dropped a row").await) }
}

/// Shows `see` at least all rows of the share that equal one of `rows`.
async fn count(
    session: &mut impl Writer,
    target: &Target,
    rows: &[Row<'_>],
    see: impl FnMut(Row<'_>) + Send,
) -> Result<()> {
    let is_comparable = |column: &usize| {
        use ColumnType as T;
        matches!(target.layout.columns[*column].kind, T::Integer { .. } | T::Decimal { .. })
            && rows.iter().all(|row| row.get(*column).is_some_and(|value| value.last().is_some_and(u8::is_ascii_digit)))
    };
    let key: Vec<_> =
        (0..target.layout.columns.len()).filter(is_comparable).map(|column| KeyPart { column, prefix: None }).collect();
    if rows.len() <= ROWS_WORTH_SEEKING && !key.is_empty() {
        let by_values = Target { layout: Layout { key, ..target.layout.clone() }, table: target.table.clone() };
        session.read_rows(&by_values, rows).await?.rows().for_each(see);
        return Ok(());
    }
    scan(session, target, see).await
}

async fn scan(session: &mut impl Writer, target: &Target, mut see: impl FnMut(Row<'_>) + Send) -> Result<()> {
    let (sender, mut batches) = tokio::sync::mpsc::channel::<RowBatch>(1);
    let look = async {
        while let Some(batch) = batches.recv().await {
            batch.rows().for_each(&mut see);
        }
    };
    tokio::join!(session.scan(target, sender), look).0
}

/// Surrounds a statement that sets some columns in all rows of a share. A trigger must not change the others.
pub struct OtherColumns {
    suspicion: Suspicion,
    /// The target with only those.
    others: Target,
    sum: u64,
}

impl OtherColumns {
    pub async fn note(session: &mut impl Writer, target: &Target, changed: &[&str]) -> Result<Self> {
        let mut others = target.clone();
        others.layout.key.clear();
        others.layout.columns.retain(|column| {
            !changed.iter().any(|name| same_name(name, &column.name))
                && target.table.column(&column.name).is_some_and(|own| !own.generated)
        });
        let mut noted = Self { suspicion: Suspicion::before(session, target).await?, others, sum: 0 };
        if noted.suspicion.is_known {
            noted.sum = noted.add_up(session).await?;
        }
        Ok(noted)
    }

    pub async fn confirm(self, session: &mut impl Writer) -> Result<()> {
        if self.suspicion.after(session.guard(), &self.others)? && self.add_up(session).await? != self.sum {
            return Err(meddled(session, &self.others, "changed other columns while one was filled in").await);
        }
        Ok(())
    }

    async fn add_up(&self, session: &mut impl Writer) -> Result<u64> {
        let mut sum = 0_u64;
        if !self.others.layout.columns.is_empty() {
            scan(session, &self.others, |row| sum = sum.wrapping_add(echo::hash(row))).await?;
        }
        Ok(sum)
    }
}

#[async_trait]
impl<S: Writer> Rows for S {
    async fn upsert(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<()> {
        put(self, target, rows, false).await
    }

    async fn load(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<()> {
        put(self, target, rows, true).await
    }

    async fn patch(&mut self, target: &Target, columns: &[usize], rows: &[Row<'_>]) -> Result<()> {
        let target = &*current(self, target).await?;
        let suspicion = Suspicion::before(self, target).await?;
        if !suspicion.is_known {
            self.set(target, columns, rows).await?;
            return suspicion.after(self.guard(), target).map(drop);
        }
        // The columns that a patch leaves alone are the large ones.
        for rows in rows.chunks(ROWS_WORTH_SEEKING) {
            let before = self.read_rows(target, rows).await?;
            self.set(target, columns, rows).await?;
            let expected = echo::patched(target, &before, columns, &self.as_stored(&target.layout, rows));
            expect(self, target, rows, &expected).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let target = current(self, target).await?;
        self.remove(&target, rows).await
    }

    async fn delete_one(&mut self, target: &Target, row: Row<'_>) -> Result<bool> {
        let target = current(self, target).await?;
        self.remove_one(&target, row).await
    }

    async fn delete_all(&mut self, target: &Target) -> Result<()> {
        let target = current(self, target).await?;
        self.remove_all(&target).await
    }

    async fn delete_handles(&mut self, target: &Target, handles: &[Row<'_>]) -> Result<()> {
        let target = current(self, target).await?;
        self.remove_handles(&target, handles).await
    }
}
