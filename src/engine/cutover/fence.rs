//! The point of no return.

use std::collections::BTreeSet;

use super::drain::still_written;
use super::tables::{check_selection, digest};
use super::{Move, not_ready};
use crate::engine::copy::Link;
use crate::model::{Position, Problem, Result};
use crate::sink::ledger::{CutoverRecord, CutoverStage, Suspended};

/// Fences all sources or none, unless it is killed between their commits.
pub async fn fence(sources: &mut [Move]) -> Result<()> {
    let about = |source: &Move, problem: Problem| problem.about(format_args!("source {}", source.report.name));
    let mut sources: Vec<_> =
        sources.iter_mut().filter(|source| source.record.stage == CutoverStage::Syncing).collect();
    for source in &mut sources {
        source.look_again().await.map_err(|problem| about(source, problem))?;
    }
    let mut locks = Vec::new();
    for source in &mut sources {
        locks.push(source.lock().await.map_err(|problem| about(source, problem))?);
    }
    for (source, (lock, position)) in sources.into_iter().zip(locks) {
        let record = CutoverRecord { stage: CutoverStage::Fenced, ..source.record.clone() };
        let mut txn = source.link.sink.resume(lock);
        txn.fence(&record);
        // Before the commit, whose outcome a failure leaves unknown.
        source.record = record;
        txn.commit_at(&position).await?;
        tracing::info!(source = source.report.name, %position, "fenced the sync");
        source.report.position = Some(position.to_string());
    }
    Ok(())
}

impl Move {
    /// The proof may have taken long.
    async fn look_again(&mut self) -> Result<()> {
        check_selection(&self.context, &mut self.link).await?;
        let Some(mut log) = self.log.take() else { return Ok(()) };
        self.require_rest(&mut log).await?;
        self.log = Some(log);
        Ok(())
    }

    /// Stops the stream, and gives the source's position if nothing has changed on either side since the proof.
    async fn lock(&mut self) -> Result<(Suspended, Position)> {
        let (Link { source, sink, .. }, log) = (&mut self.link, self.log.as_mut());
        let log = log.ok_or_else(|| not_ready("its tables have not been proven equal"))?;
        let (mut txn, record) = sink.begin_with_record().await?;
        let changes = log.read_to_end(source.as_mut(), &self.tables).await?;
        if !changes.tables.is_empty() {
            return Err(still_written(&changes));
        }
        let records = txn.ledger.tables().await?;
        let now: BTreeSet<_> =
            records.iter().filter(|record| record.active).map(|record| (record.id, digest(record))).collect();
        if now != self.tables.iter().map(|table| (table.binding.id, table.digest)).collect() {
            return Err(not_ready("a table was added, altered, held or copied again during the proof. Try again"));
        }
        let mut position = log.position.clone();
        record.checkpoint.iter().for_each(|checkpoint| position.merge(checkpoint));
        Ok((txn.suspend().await?, position))
    }
}
