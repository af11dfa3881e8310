//! Rewrites the rows that differ, under a claim like a reader's.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::Check;
use super::keyless::Side;
use super::settle::Finding;
use crate::engine::history::{self, Op};
use crate::engine::labels::UncertainValues;
use crate::engine::row_hash::{self, Suspect};
use crate::model::{Reason, Result, RowBatch};
use crate::sink::Operation;
use crate::sink::ledger::{Claim, Progress};

impl Check<'_> {
    pub(super) async fn repair(&mut self, findings: &[Finding]) -> Result<()> {
        if self.binding.is_keyless() {
            return self.restore_counts(findings).await;
        }
        let suspects: Vec<_> = findings.iter().map(|(suspect, _)| suspect.clone()).collect();
        for suspects in suspects.chunks(self.rows_at_once()) {
            self.pay(suspects.len() as u64).await?;
            let claim = self.claim().await?;
            let outcome = self.rewrite(&claim, suspects).await;
            self.end(&claim, outcome).await?;
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<Claim> {
        let request = self.link.claim_request(self.context).await?;
        self.link.sink.ledger.claim_rows(&request, self.record).await
    }

    /// A claim that is left behind keeps the stream waiting until it expires.
    async fn end(&mut self, claim: &Claim, outcome: Result<()>) -> Result<()> {
        if outcome.is_err() {
            self.link.sink.ledger.release(claim).await.ok();
        }
        outcome
    }

    /// The rows are read again, under the claim: what was seen of them may be out of date by now.
    async fn rewrite(&mut self, claim: &Claim, suspects: &[Suspect]) -> Result<()> {
        let layout = &self.binding.mapping.layout;
        let (keys, wanted) = row_hash::keys_and_rows(layout, suspects);
        let found = self.look_up(&keys, claim.watermark.as_ref()).await?;
        self.confirm_definition().await?;
        let view = self.link.seen().await?;
        // Two spellings of one key may each have found its row.
        let mut present = HashSet::new();
        let found: Vec<_> = found.rows().filter(|row| present.insert(row_hash::id(layout, *row))).collect();
        let gone: Vec<_> = wanted.rows().filter(|row| !present.contains(&row_hash::id(layout, *row))).collect();
        let mut uncertain = UncertainValues::new(self.binding);
        uncertain.add(&found, false);
        let mut txn = self.link.sink.begin_claimed(claim).await?;
        txn.write(&self.binding.changeset([Operation::Delete(gone.clone()), Operation::Put(found.clone())])).await?;
        history::record(&mut txn, self.binding, Op::Delete, &gone).await?;
        history::record(&mut txn, self.binding, Op::Copy, &found).await?;
        if let Err(problem) = uncertain.confirm(self.link.source.as_mut(), &mut txn).await {
            txn.rollback().await?;
            return Err(problem);
        }
        txn.commit(view.as_ref(), Progress::Repaired).await
    }

    /// Later changes add to both counts alike, so the gap stays true. But it must be closed once only.
    async fn restore_counts(&mut self, findings: &[Finding]) -> Result<()> {
        let (binding, width) = (self.binding, self.binding.mapping.layout.columns.len());
        for findings in findings.chunks(10_000) {
            let mut specimens: HashMap<_, _> =
                findings.iter().map(|(suspect, _)| (suspect.id, RowBatch::new(width))).collect();
            self.scan(|_: Side, hash, row| {
                if let Some(specimen) = specimens.get_mut(&hash).filter(|it| it.is_empty()) {
                    specimen.push_row(row);
                }
            })
            .await?;
            let steps = findings.iter().filter_map(|(suspect, (ours, theirs))| {
                let row = specimens[&suspect.id].rows().next()?;
                Some(std::iter::repeat_n((ours > theirs, row), ours.abs_diff(*theirs).try_into().ok()?))
            });
            let mut steps = steps.flatten().collect::<Vec<_>>().into_iter().peekable();
            while steps.peek().is_some() {
                let (claim, started) = (self.claim().await?, Instant::now());
                let sink = &mut self.link.sink;
                let write = async {
                    let mut txn = sink.begin_claimed(&claim).await?;
                    // Each delete may scan the target, and the stream waits for the claim.
                    for (is_missing, row) in steps.by_ref() {
                        let operation = if is_missing { Operation::Put(vec![row]) } else { Operation::DeleteOne(row) };
                        if !txn.write(&binding.changeset([operation])).await?.is_empty() {
                            txn.rollback().await?;
                            return Err(
                                Reason::ValueRejected.because("an extra row could not be matched. Resync the table")
                            );
                        }
                        if started.elapsed() >= Duration::from_secs(1) {
                            break;
                        }
                    }
                    txn.commit(None, Progress::Repaired).await
                };
                let _renewed = self.context.keep(&claim);
                let outcome = write.await;
                self.end(&claim, outcome).await?;
            }
        }
        Ok(())
    }
}
