//! Moves a split's rows from an open view into an open sink transaction. Reading and writing overlap.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::engine::binding::{Binding, prepare};
use crate::engine::comparison;
use crate::engine::history::{self, Op};
use crate::engine::labels::UncertainValues;
use crate::engine::row_hash::hash_spelling;
use crate::model::{Result, Row, RowBatch, Split};
use crate::sink::ledger::Claim;
use crate::sink::{Operation, Sink, Txn};
use crate::source::{SourceSession, SplitRead};

/// Rows are gathered up to this size, so that round trips to the sink cost little.
const LOAD_BYTES: usize = 1 << 20;
/// A sink gets one more such load at once for each of these in its round trip, up to `MOST_LOADS`.
const TRIP_PER_LOAD: Duration = Duration::from_millis(15);
const MOST_LOADS: usize = 3;
/// Larger rows take so much memory on their way that they go one load at a time.
const SMALL_ROW_BYTES: usize = 4096;

pub struct Transfer<'a> {
    pub binding: &'a Binding,
    pub split: &'a Split,
    pub limit: Option<u64>,
    /// The least time that a row may take.
    pub pace: &'a (dyn Fn() -> Duration + Sync),
    /// The sink ends a transaction that is silent for this long.
    pub lease_timeout: Duration,
    /// To the sink.
    pub round_trip: Duration,
    /// Set where the share may have the rows already. Those that it has are not sent.
    pub compares_with: Option<&'a Sink>,
}

/// Whether so many rows of this size in all are to be sent now.
fn is_due(rows: usize, bytes: usize, round_trip: Duration) -> bool {
    let more = usize::try_from(round_trip.as_micros() / TRIP_PER_LOAD.as_micros()).unwrap_or(usize::MAX);
    let loads = if bytes > rows * SMALL_ROW_BYTES { 1 } else { 1 + more.min(MOST_LOADS - 1) };
    bytes >= loads * LOAD_BYTES
}

impl Transfer<'_> {
    /// Gives the number of rows read, and what the limit left of the split.
    pub async fn run(&self, source: &mut dyn SourceSession, txn: &mut Txn<'_, &Claim>) -> Result<(u64, Vec<Split>)> {
        let Self { binding, split, limit, .. } = *self;
        prepare(&binding.mapping, source).await?;
        let (sender, receiver) = mpsc::channel(1);
        let read = SplitRead { subject: binding.subject(), split, wanted: &binding.mapping.wanted, limit };
        let mut uncertain = UncertainValues::new(binding);
        let write = self.write(txn, receiver, &mut uncertain);
        let outcome = tokio::try_join!(write, source.read_split(read, sender))?;
        uncertain.confirm(source, txn).await.map(|()| outcome)
    }

    async fn write(
        &self,
        txn: &mut Txn<'_, &Claim>,
        mut batches: mpsc::Receiver<RowBatch>,
        uncertain: &mut UncertainValues<'_>,
    ) -> Result<u64> {
        let (mut gathered, mut size, mut count) = (Vec::new(), 0, 0);
        let mut ping = tokio::time::interval_at(Instant::now() + self.lease_timeout / 4, self.lease_timeout / 4);
        let (mut pause, mut compares_with) = (None, self.compares_with);
        loop {
            let batch = tokio::select! {
                biased;
                _ = ping.tick() => {
                    txn.ledger.keep_alive().await?;
                    continue;
                }
                () = tokio::time::sleep_until(pause.unwrap_or_else(Instant::now)), if pause.is_some() => {
                    pause = None;
                    continue;
                }
                batch = batches.recv(), if pause.is_none() => batch,
            };
            let is_last = batch.is_none();
            if let Some(batch) = batch {
                let rows = u32::try_from(batch.len()).unwrap_or(u32::MAX);
                pause = Some((self.pace)() * rows).filter(|it| !it.is_zero()).map(|it| Instant::now() + it);
                let batch = self.binding.mapping.apply(batch)?;
                (size, count) = (size + batch.size(), count + u64::from(rows));
                gathered.push(batch);
            }
            if is_last || is_due(gathered.iter().map(RowBatch::len).sum(), size, self.round_trip) {
                let mut rows: Vec<Row<'_>> = gathered.iter().flat_map(RowBatch::rows).collect();
                uncertain.add(&rows, true);
                if let Some(sink) = compares_with.filter(|_| !rows.is_empty()) {
                    let is_there = comparison::by_rows(self.binding, (sink, txn), &gathered, hash_spelling).await?;
                    // Where all differs, comparing only costs time. But a history must get no row that is equal.
                    compares_with = (is_there.contains(&true) || self.binding.history.is_some()).then_some(sink);
                    rows =
                        rows.into_iter().zip(is_there).filter(|(_, is_there)| !is_there).map(|(row, _)| row).collect();
                }
                txn.write_displacing(&self.binding.changeset([Operation::Load(rows.clone())])).await?;
                history::record(txn, self.binding, Op::Copy, &rows).await?;
                gathered.clear();
                size = 0;
            }
            if is_last {
                return Ok(count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_sink_gets_more_small_rows_at_once() {
        let loads = |row_bytes: usize, millis| {
            (1..10)
                .find(|loads| is_due(loads * LOAD_BYTES / row_bytes, loads * LOAD_BYTES, Duration::from_millis(millis)))
        };
        assert_eq!(
            [loads(200, 1), loads(200, 20), loads(200, 5000), loads(100_000, 5000)].map(Option::unwrap),
            [1, 2, 3, 1]
        );
    }
}
