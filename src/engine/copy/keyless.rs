//! Copies a table with no row identity.
//!
//! Its changes cannot be applied twice, so it is copied as of one exact position: writes to it stop for a moment while
//! the readers open their views. One claim covers the whole copy, which starts again if it is interrupted. The stream
//! waits only until that position is known.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::transfer::Transfer;
use super::{Link, cost};
use crate::engine::binding::Binding;
use crate::engine::context::WorkerContext;
use crate::engine::throttle;
use crate::model::{Position, Result, Split};
use crate::sink::ledger::{Claim, Progress, TableRecord};
use crate::sink::{Operation, Txn};
use crate::source::SourceSession;
use crate::split::Plan;

struct Copy<'a, 'p> {
    context: &'a WorkerContext,
    binding: &'a Binding,
    claim: &'a Claim,
    plan: Mutex<(Plan, &'p mut Box<dyn SourceSession>)>,
    readers: u32,
}

pub async fn copy(context: &WorkerContext, own: &mut Link, table: &TableRecord) -> Result<()> {
    let binding = Binding::of(table, &mut own.sink).await?;
    let plan = Plan::choose(own.source.as_mut(), binding.subject()).await?;
    // With all permits, the readers have emptied the queue, and this copy alone counts against the rate limit.
    let _permits = context.reader_permits.acquire_many(context.readers()).await;
    throttle::wait(context, own.source.as_mut()).await?;
    let request = own.claim_request(context).await?;
    let splits = plan.remaining_splits().max(1);
    let claim = own.sink.ledger.claim_whole(&request, table, plan.choice(), splits).await?;
    let _renewed = context.keep(&claim);

    // Rows from before must be replaced, or added to, in one transaction: a second attempt could not tell them apart.
    let (definition, keeps_rows) = (&binding.setup.definition, binding.setup.keeps_rows);
    let at_once = keeps_rows || own.sink.has_rows(&binding.target).await?;
    let readers = if at_once { 1 } else { context.readers().min(splits.try_into().unwrap_or(u32::MAX)) };
    let mut links = try_join_all((0..readers).map(|_| Link::connect(context))).await?;
    let position = match &own.log {
        Some(log) => Some(own.source.freeze(&table.name, &log.like).await?),
        None => None,
    };
    for link in &mut links {
        link.source.open_view(context.timeout_for_whole_table()).await?;
        link.source.pin_table(definition).await?;
    }
    // A table with no transactions has no views either, so it stays frozen.
    let frozen_at = position.as_ref().filter(|_| !definition.transactional);
    if position.is_some() && frozen_at.is_none() {
        own.source.thaw().await?;
    }
    if position.is_some() {
        own.sink.begin_claimed(&claim).await?.commit(position.as_ref(), Progress::Pinned).await?;
    }

    let plan = Mutex::new((plan, &mut own.source));
    let copy = Copy { context, binding: &binding, claim: &claim, plan, readers };
    let done = CancellationToken::new();
    let work = async {
        let _ends_the_wait = done.drop_guard_ref();
        if at_once { copy.whole(&mut links[0]).await } else { copy.in_parallel(&mut links).await }
    };
    let ((txn, splits, rows), ()) = tokio::try_join!(work, copy.stay_frozen(frozen_at, &done))?;
    if frozen_at.is_some() {
        own.source.thaw().await?;
    }
    txn.commit(position.as_ref(), Progress::Part { splits, rows, is_last: true }).await?;
    count(context, splits, rows);
    context.signals.replays_wait.notify_one();
    Ok(())
}

fn count(context: &WorkerContext, splits: u64, rows: u64) {
    context.reporter.progressed(|counters| {
        counters.rows_copied += rows;
        counters.splits_copied += splits;
    });
}

/// The last transaction of a copy, still open, with the splits and rows that are in it.
type Ending<'a> = (Txn<'a, &'a Claim>, u64, u64);

impl<'a> Copy<'a, '_> {
    async fn whole(&self, link: &'a mut Link) -> Result<Ending<'a>> {
        let mut txn = link.sink.begin_claimed(self.claim).await?;
        txn.write(&self.binding.changeset((!self.binding.setup.keeps_rows).then_some(Operation::Clear))).await?;
        let rows = self.transfer(link.source.as_mut(), &mut txn, &Split::whole()).await?;
        Ok((txn, 1, rows))
    }

    async fn in_parallel(&self, links: &'a mut [Link]) -> Result<Ending<'a>> {
        try_join_all(links.iter_mut().map(|link| self.splits(link))).await?;
        Ok((links[0].sink.begin_claimed(self.claim).await?, 0, 0))
    }

    async fn splits(&self, link: &mut Link) -> Result<()> {
        while let Some(split) = self.next_split().await? {
            let mut txn = link.sink.begin_claimed(self.claim).await?;
            let rows = self.transfer(link.source.as_mut(), &mut txn, &split).await?;
            txn.commit(None, Progress::Part { splits: 1, rows, is_last: false }).await?;
            count(self.context, 1, rows);
        }
        Ok(())
    }

    /// The source ends a freeze whose holder is silent.
    async fn stay_frozen(&self, position: Option<&Position>, done: &CancellationToken) -> Result<()> {
        let Some(position) = position else { return Ok(()) };
        while tokio::time::timeout(Duration::from_secs(1), done.cancelled()).await.is_err() {
            self.plan.lock().await.1.current_position(position).await?;
        }
        Ok(())
    }

    async fn next_split(&self) -> Result<Option<Split>> {
        let (plan, probe) = &mut *self.plan.lock().await;
        if plan.is_finished() {
            return Ok(None);
        }
        Ok(plan.next_splits(probe.as_mut(), self.binding.subject(), 1).await?.pop())
    }

    async fn transfer(&self, source: &mut dyn SourceSession, txn: &mut Txn<'_, &Claim>, split: &Split) -> Result<u64> {
        let lease_timeout = self.context.sink.lease_timeout;
        Ok(Transfer {
            binding: self.binding,
            split,
            limit: None,
            pace: &|| cost(self.context, self.readers.into()),
            lease_timeout,
            round_trip: Duration::ZERO,
            compares_with: None,
        }
        .run(source, txn)
        .await?
        .0)
    }
}
