//! Gathers what [`privacy`] needs from the log, and stops a table that would let a private column out.

use super::privacy::{self, Exposure};
use super::{Admission, Candidate, Start};
use crate::api::Mode;
use crate::model::{Position, Result, TableDefinition, TableName, TransactionId};
use crate::sink::SinkSession;
use crate::sink::ledger::{Lapse, TableRecord, TableSetup, Trail};
use crate::source::Item;
use crate::transform::rebuilt_table;

/// A definition from the catalog, and the position up to which the log has the statements that led to it.
pub(super) struct Sighting {
    definition: TableDefinition,
    position: Position,
}

impl Admission {
    /// Between transactions. It commits ahead of the checkpoint, so no statement is passed without being noted.
    pub async fn note_column_changes(
        &self,
        sink: &mut SinkSession,
        transaction_id: &TransactionId,
        items: &[Item],
    ) -> Result<()> {
        for item in items {
            let Item::ColumnsChanged(name, changes) = item else { continue };
            for table in [name.clone()].into_iter().chain(rebuilt_table(name)) {
                let Some(TableRecord { id, since, setup: Some(setup), .. }) =
                    sink.ledger.table(sink.ledger.table_id(&table)).await?
                else {
                    continue;
                };
                let is_in_definition =
                    table == *name && since.iter().chain(&setup.described_at).any(|it| it.contains(transaction_id));
                if !is_in_definition && !setup.options.private_columns(&setup.definition).is_empty() {
                    keep_trail(sink, id, &setup, privacy::extend_trail(&setup, changes)).await?;
                }
            }
        }
        Ok(())
    }

    /// Whether the table waits for the stream to read the statements that led to its definition.
    pub(super) fn awaits_statements(&self, name: &TableName, at: Option<&Position>) -> bool {
        let awaited = self.sightings.get(name).map(|sighting| &sighting.position).filter(|_| !self.has_ended);
        awaited.zip(at).is_some_and(|(awaited, at)| awaited.is_comparable(at) && !at.covers(awaited))
    }

    /// Fails if the table must be held. False if it is too early to say, and the table must wait for the stream.
    pub(super) async fn screen(
        &mut self,
        sink: &mut SinkSession,
        Candidate { name, route, record }: &Candidate,
        start: Start,
        definition: &TableDefinition,
        (at, since): super::start::Positions<'_>,
    ) -> Result<bool> {
        let Some(record @ TableRecord { setup: Some(before), .. }) = record.as_deref() else { return Ok(true) };
        if before.options.private_columns(&before.definition).is_empty() {
            return Ok(true);
        }
        let exposure = privacy::find_exposure(before, definition, route);
        // No copy would make up for the changes that pass while a table that is only streamed waits.
        let may_wait = definition.lineage.is_none() && (self.mode() != Mode::StreamOnly || start.asked);
        if may_wait && !matches!(exposure, Some(Exposure::Certain(_))) {
            let is_new = self.sightings.get(name).is_none_or(|sighting| sighting.definition != *definition);
            if let Some(since) = since.filter(|_| is_new) {
                self.sightings
                    .insert(name.clone(), Sighting { definition: definition.clone(), position: since.clone() });
            }
            if self.awaits_statements(name, at) {
                if is_new {
                    let mut txn = sink.begin().await?;
                    txn.register(name, &route.options.share.target);
                    txn.revise(record.id, before);
                    txn.mark_stale(record.id, &Lapse::Underway);
                    txn.commit().await?;
                }
                return Ok(false);
            }
        }
        let Some(exposure) = exposure else { return Ok(true) };
        let (hold, trail) = exposure.hold(before, route, record.revision);
        // A hold that is replaced may be all that the ledger has of a rename.
        if trail != before.trail || record.hold.as_ref() != Some(&hold) {
            store(sink, record.id, &TableSetup { trail, ..before.clone() }).await?;
        }
        Err(hold)
    }
}

async fn keep_trail(sink: &mut SinkSession, id: i64, setup: &TableSetup, trail: Trail) -> Result<()> {
    if trail == setup.trail { Ok(()) } else { store(sink, id, &TableSetup { trail, ..setup.clone() }).await }
}

async fn store(sink: &mut SinkSession, id: i64, setup: &TableSetup) -> Result<()> {
    let mut txn = sink.begin().await?;
    txn.revise(id, setup);
    txn.commit().await
}
