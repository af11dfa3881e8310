//! The first pass over a table with no row identity. Only the number of equal rows can be compared.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tokio::sync::mpsc;

use super::Check;
use crate::engine::comparison;
use crate::engine::copy::{Link, cost};
use crate::engine::row_hash::{self, RowHash, Suspect};
use crate::engine::view_timeout;
use crate::model::{Problem, Result, Row, RowBatch, Split};
use crate::sink::as_stored;
use crate::source::SplitRead;

const BUCKETS: usize = 1 << 16;
/// The rows whose hashes are kept in memory during one scan.
const ROWS_AT_ONCE: u64 = 200_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Source,
    Target,
}

fn bucket(hash: RowHash) -> usize {
    usize::from(hash.to_le_bytes()[0]) << 8 | usize::from(hash.to_le_bytes()[1])
}

impl Check<'_> {
    /// One scan sums the rows into buckets, and further ones list the rows of the buckets that differ.
    pub(super) async fn keyless(&mut self) -> Result<()> {
        if self.context.rate().is_none()
            && let Some(hashing) = comparison::hashing(self.binding, &self.link.sink, &[])
            && let Some(rows) = self.agree_on(&Split::whole(), hashing).await?
        {
            self.count(rows, rows);
            return Ok(());
        }
        let (mut sums, mut rows) = (vec![(0, 0); BUCKETS], 0);
        self.scan(|side, hash, _| {
            let (sum, count) = &mut sums[bucket(hash)];
            *sum = if side == Side::Source { hash.wrapping_add(*sum) } else { RowHash::wrapping_sub(*sum, hash) };
            (*count, rows) = (*count + 1, rows + u64::from(side == Side::Source));
        })
        .await?;
        self.count(rows, rows);
        let mut differing = (0..BUCKETS).filter(|bucket| sums[*bucket].0 != 0).peekable();
        while differing.peek().is_some() {
            let (mut chosen, mut size) = (vec![false; BUCKETS], 0);
            while let Some(bucket) = differing.next_if(|_| size < ROWS_AT_ONCE) {
                (chosen[bucket], size) = (true, size + sums[bucket].1);
            }
            let mut surplus = HashMap::<RowHash, i64>::new();
            self.scan(|side, hash, _| {
                if chosen[bucket(hash)] {
                    *surplus.entry(hash).or_default() += if side == Side::Source { 1 } else { -1 };
                }
            })
            .await?;
            let seeks_extra_rows = self.sought().extra_rows;
            let unequal = surplus.into_iter().filter(|(_, surplus)| *surplus > 0 || *surplus < 0 && seeks_extra_rows);
            self.suspects.extend(unequal.map(|(id, _)| Suspect { id, key: Vec::new() }));
            self.settle().await?;
        }
        Ok(())
    }

    /// How many rows equal each suspect, in the source and in the target.
    pub(super) async fn observe_by_scan(&mut self, suspects: &[Suspect]) -> Result<Vec<(RowHash, RowHash)>> {
        let mut counts: HashMap<_, _> = suspects.iter().map(|suspect| (suspect.id, (0, 0))).collect();
        self.scan(|side, hash, _| {
            if let Some((ours, theirs)) = counts.get_mut(&hash) {
                *(if side == Side::Source { ours } else { theirs }) += 1;
            }
        })
        .await?;
        Ok(suspects.iter().map(|suspect| counts[&suspect.id]).collect())
    }

    /// Reads both sides at once, so that few changes fall between them.
    pub(super) async fn scan(&mut self, visit: impl FnMut(Side, RowHash, Row<'_>) + Send) -> Result<()> {
        let (binding, context, visit) = (self.binding, self.context, &Mutex::new(visit));
        let (Link { source, sink, .. }, server) = (&mut *self.link, self.context.sink.as_ref());
        let consume = |side, mut batches: mpsc::Receiver<RowBatch>| async move {
            while let Some(mut batch) = batches.recv().await {
                let pause = cost(context, batch.len() as u64);
                if side == Side::Source {
                    batch = as_stored(server, &binding.mapping.layout, &binding.mapping.apply(batch)?);
                }
                for row in batch.rows() {
                    visit.lock().unwrap_or_else(PoisonError::into_inner)(
                        side,
                        row_hash::hash_row(&binding.mapping.layout, row),
                        row,
                    );
                }
                if side == Side::Source && !pause.is_zero() {
                    tokio::time::sleep(pause).await;
                }
            }
            Ok::<_, Problem>(())
        };
        source.open_view(view_timeout::LONGEST).await?;
        source.pin_table(&binding.setup.definition).await?;
        let ((ours, our_rows), (theirs, their_rows)) = (mpsc::channel(2), mpsc::channel(2));
        let read = SplitRead {
            subject: binding.subject(),
            split: &Split::whole(),
            wanted: &binding.mapping.wanted,
            limit: None,
        };
        tokio::try_join!(
            source.read_split(read, ours),
            sink.scan(&binding.target, theirs),
            consume(Side::Source, our_rows),
            consume(Side::Target, their_rows),
        )?;
        source.close_view().await
    }
}
