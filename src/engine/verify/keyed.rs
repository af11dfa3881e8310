//! The first pass over a table with a key, split by split.

use std::collections::{HashMap, HashSet};

use tokio::sync::mpsc;

use super::Check;
use crate::api::SplitSettings;
use crate::engine::comparison::{self, Misses};
use crate::engine::copy::Link;
use crate::engine::row_hash::{self, RowHash, Suspect};
use crate::model::{Position, Result, Row, RowBatch, Split, Value};
use crate::sink::as_stored;
use crate::source::SplitRead;
use crate::split::{Plan, Subject};

const ROWS_PER_PAGE: u64 = 10_000;
pub const SUSPECTS_AT_ONCE: usize = 10_000;
pub const BYTES_AT_ONCE: usize = 4 << 20;

impl Check<'_> {
    pub(super) async fn keyed(&mut self) -> Result<()> {
        let sought = self.sought();
        if sought.wrong_rows {
            self.compare_splits(sought.extra_rows).await?;
        } else {
            self.seek_in_source(&Split::whole()).await?;
        }
        self.settle().await
    }

    async fn compare_splits(&mut self, seeks_extra_rows: bool) -> Result<()> {
        // A row must not move from split to split meanwhile, so the key decides, and no configured column.
        let settings = SplitSettings { column: None, ..self.binding.setup.settings.clone() };
        let subject = Subject { settings: &settings, ..self.binding.subject() };
        let mut plan = Plan::choose(self.link.source.as_mut(), subject).await?;
        let (estimate, columns) = (plan.choice().estimated_rows, plan.choice().columns.clone());
        let (hashing, mut misses) = (comparison::hashing(self.binding, &self.link.sink, &columns), Misses::default());
        while !plan.is_finished() {
            for split in plan.next_splits(self.link.source.as_mut(), subject, 16).await? {
                self.yield_to_load().await?;
                if let Some(hashing) = hashing
                    && misses.allow_attempt()
                    && let Some(rows) = self.agree_on(&split, hashing).await?
                {
                    misses.clear();
                    self.count(rows, estimate);
                    continue;
                }
                let mut rest = vec![split.clone()];
                while let Some(part) = rest.pop() {
                    let (rows, more) = self.seek_in_target(subject, &part).await?;
                    rest.extend(more);
                    self.count(rows, estimate);
                    self.turn_page(rows).await?;
                }
                if hashing.is_some() {
                    self.seek_in_source(&split).await?;
                }
            }
        }
        if hashing.is_none() && seeks_extra_rows {
            self.seek_in_source(&Split::whole()).await?;
        }
        Ok(())
    }

    fn page_size(&self) -> u64 {
        self.context.rate().map_or(ROWS_PER_PAGE, |rate| ROWS_PER_PAGE.min(rate.into()))
    }

    async fn turn_page(&mut self, rows: u64) -> Result<()> {
        self.pay(rows).await?;
        self.yield_to_load().await?;
        if self.suspects.len() >= SUSPECTS_AT_ONCE {
            self.settle().await?;
        }
        Ok(())
    }

    /// Reads a page of the source, and looks for each row in the target. Gives their number and the rest of the split.
    async fn seek_in_target(&mut self, subject: Subject<'_>, split: &Split) -> Result<(u64, Vec<Split>)> {
        let (binding, limit) = (self.binding, Some(self.page_size()));
        let (Link { source, sink, .. }, layout) = (&mut *self.link, &binding.mapping.layout);
        source.open_view(self.context.view_timeout.get()).await?;
        source.pin_table(subject.table).await?;
        let (sender, mut batches) = mpsc::channel::<RowBatch>(2);
        let compare = async {
            let mut count = 0;
            while let Some(batch) = batches.recv().await {
                count += batch.len() as u64;
                self.widest = self.widest.max(batch.size() / batch.len().max(1));
                let batch = [binding.mapping.apply(batch)?];
                let is_there =
                    comparison::by_rows(binding, (&self.context.sink, sink), &batch, row_hash::hash_row).await?;
                let suspect = |(row, _): (Row<'_>, _)| {
                    Suspect::new(row_hash::id(layout, row), layout.key.iter().map(|part| row.get(part.column)))
                };
                self.suspects.extend(batch[0].rows().zip(is_there).filter(|(_, is_there)| !is_there).map(suspect));
            }
            Ok(count)
        };
        let read = SplitRead { subject, split, wanted: &binding.mapping.wanted, limit };
        let outcome = tokio::try_join!(compare, source.read_split(read, sender))?;
        source.close_view().await?;
        Ok(outcome)
    }

    /// Looks for each key of the target in the source.
    async fn seek_in_source(&mut self, within: &Split) -> Result<()> {
        let (binding, limit) = (self.binding, self.page_size());
        let layout = &binding.mapping.layout;
        let mut after: Option<Vec<Value>> = None;
        loop {
            let page = self.link.sink.read_keys(&binding.target, within, after.as_deref(), limit).await?;
            let found = binding.present_keys(self.link.source.as_mut(), &page.keys, None).await?;
            let found: HashSet<_> = found.rows().map(|key| row_hash::hash_key(layout, key)).collect();
            let suspects = page.keys.rows().map(|key| Suspect::new(row_hash::hash_key(layout, key), key.values()));
            self.suspects.extend(suspects.filter(|suspect| !found.contains(&suspect.id)));
            let count = page.keys.len() as u64;
            self.turn_page(count).await?;
            match page.handles.rows().next_back().filter(|_| count == limit) {
                Some(last) => after = Some(Suspect::new(0, last.values()).key),
                None => return Ok(()),
            }
        }
    }

    pub(super) fn rows_at_once(&self) -> usize {
        (BYTES_AT_ONCE / self.widest).clamp(1, 1000)
    }

    /// The source's rows for these keys, as the sink would get them.
    pub(super) async fn look_up(&mut self, keys: &RowBatch, position: Option<&Position>) -> Result<RowBatch> {
        let mapping = &self.binding.mapping;
        let sought = mapping.source_keys(&keys.rows().collect::<Vec<_>>());
        let sought: Vec<_> = sought.rows().collect();
        mapping.apply(self.link.source.look_up(self.binding.subject(), &sought, &mapping.wanted, position).await?)
    }

    /// Each suspect's hash in the source and in the target.
    pub(super) async fn observe_by_key(&mut self, suspects: &[Suspect]) -> Result<Vec<(RowHash, RowHash)>> {
        let (layout, mut states) = (&self.binding.mapping.layout, Vec::new());
        let by_id = |rows: &RowBatch| -> HashMap<_, _> {
            rows.rows().map(|row| (row_hash::id(layout, row), row_hash::hash_row(layout, row))).collect()
        };
        for suspects in suspects.chunks(self.rows_at_once()) {
            let (keys, rows) = row_hash::keys_and_rows(layout, suspects);
            let ours = self.look_up(&keys, None).await?;
            let ours = by_id(&as_stored(self.context.sink.as_ref(), layout, &ours));
            let rows: Vec<_> = rows.rows().collect();
            let theirs = by_id(&self.link.sink.read_rows(&self.binding.target, &rows).await?);
            let state = |side: &HashMap<RowHash, RowHash>, id| side.get(id).copied().unwrap_or(0);
            states.extend(suspects.iter().map(|Suspect { id, .. }| (state(&ours, id), state(&theirs, id))));
            self.pay(suspects.len() as u64).await?;
        }
        Ok(states)
    }
}
