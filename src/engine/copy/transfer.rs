//! Moves a split's rows from an open view into an open sink transaction. Reading and writing overlap.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::engine::binding::{Binding, prepare};
use crate::engine::labels::UncertainValues;
use crate::model::{Result, Row, RowBatch, Split};
use crate::sink::ledger::Claim;
use crate::sink::{Operation, Txn};
use crate::source::{SourceSession, SplitRead};

/// Rows are gathered up to this size, so that round trips to the sink cost little.
const LOAD_BYTES: usize = 1 << 20;

pub struct Transfer<'a> {
    pub binding: &'a Binding,
    pub split: &'a Split,
    pub limit: Option<u64>,
    /// The least time that a row may take.
    pub pace: Duration,
    /// The sink ends a transaction that is silent for this long.
    pub lease_timeout: Duration,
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
        let mut pause = None;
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
                pause = (!self.pace.is_zero()).then(|| Instant::now() + self.pace * rows);
                let batch = self.binding.mapping.apply(batch)?;
                (size, count) = (size + batch.size(), count + u64::from(rows));
                gathered.push(batch);
            }
            if is_last || size >= LOAD_BYTES {
                let rows: Vec<Row<'_>> = gathered.iter().flat_map(RowBatch::rows).collect();
                uncertain.add(&rows, true);
                txn.write(&self.binding.changeset([Operation::Load(rows)])).await?;
                gathered.clear();
                size = 0;
            }
            if is_last {
                return Ok(count);
            }
        }
    }
}
