//! Has the sink plan what its targets lack, and runs that.

use std::collections::BTreeSet;
use std::time::Instant;

use super::omissions::name_omissions;
use super::tables::{Table, listed};
use super::{Move, Statement, not_ready};
use crate::model::{Cause, Constraint, ConstraintKind, Declarations, Problem, Reason, Result, Severity};
use crate::sink::ledger::{CutoverStage, PreparedRules};
use crate::sink::{self, Change, Moment, MovedTable, SinkSession, Topic, statements_of};

impl Move {
    /// From both catalogs as they are now.
    pub(super) async fn plan_completion(&mut self) -> Result<()> {
        let own: Vec<_> = self.tables.iter().filter(|table| !table.binding.mapping.layout.is_merged()).collect();
        let sources: Vec<_> = self.tables.iter().map(|table| table.name().clone()).collect();
        let targets: Vec<_> = self.tables.iter().map(|table| table.binding.target.table.name.clone()).collect();
        let (old, new) = tokio::try_join!(self.link.source.schema(&sources), self.link.sink.schema(&targets))?;
        let (mut tables, mut outdated) = (Vec::new(), Vec::new());
        for table in own {
            let declared = old.tables.get(table.name()).zip(new.tables.get(&table.binding.target.table.name));
            let (old, new) =
                declared.ok_or_else(|| not_ready(format!("table {} or its target is gone", table.name())))?;
            let is_created = self.record.completing.contains(&table.binding.id)
                || table.binding.setup.is_created.unwrap_or_else(|| new.is_bare());
            if is_created {
                self.record.completing.insert(table.binding.id);
            }
            if is_created && self.record.stage == CutoverStage::Syncing {
                let prepared = self.record.prepared.entry(table.binding.id).or_insert_with(|| PreparedRules {
                    of_target: rules(new).map(|rule| rule.name.clone()).collect(),
                    of_source: BTreeSet::new(),
                });
                outdated.extend(
                    check_prepared(prepared, old, new).err().map(|it| it.about(format_args!("table {}", table.name()))),
                );
            }
            tables.push(moved(table, is_created, old, new));
        }
        let moved = sink::Move { tables, old: &old, new: &new, keeps_way_back: self.keeps_way_back };
        self.plan = self.link.sink.plan_completion(&moved).await?;
        let all = self.link.source.list_tables().await?;
        name_omissions(&mut self.plan, &moved, &self.tables, &all);
        self.plan.refusals.append(&mut outdated);
        Ok(())
    }

    /// Before the first change, since a target that has some no longer looks like one that the sync created.
    pub(super) async fn note_completing(&mut self) -> Result<()> {
        self.link.sink.ledger.keep_cutover(&self.record).await
    }

    /// What the sink refuses is told and passed over, since after the fence there is no way but forward.
    pub(super) async fn complete(&mut self, moment: Moment) -> Result<()> {
        let mut batches = self.plan.batches(moment);
        if !batches.is_empty() {
            tracing::info!(source = self.report.name, step = ?moment, "completing the targets");
        }
        let stops_stream = self.plan.blocks_writes && self.link.log.is_some() && !batches.is_empty();
        let mut stopper = if stops_stream { Some(self.context.job.visit_sink().await?) } else { None };
        batches.reverse();
        while let Some(mut batch) = batches.pop() {
            batch.retain(|change| !self.refused.contains_key(&change.subject));
            let (statements, lease) = (statements_of(&batch), self.context.sink.lease_timeout);
            let work = run(&mut self.link.sink, &batch, &statements, lease);
            let outcome = match &mut stopper {
                Some(stopper) => with_stream_stopped(stopper, lease, work).await?,
                None => work.await?,
            };
            match (outcome, &batch[..]) {
                (None, _) => {
                    self.report.statements.extend(statements.into_iter().map(|sql| Statement { when: moment, sql }));
                }
                (Some(problem), [change]) => {
                    let note = match moment {
                        Moment::After if change.topic != Topic::NotNull => "it binds new rows, but old ones break it",
                        _ if problem.cause == Cause::Duplicate => "some rows are the same to it",
                        _ => &problem.message,
                    };
                    self.refused.insert(change.subject.clone(), note.into());
                    if self.record.stage > CutoverStage::Syncing {
                        self.record.refused.clone_from(&self.refused);
                        self.link.sink.ledger.keep_cutover(&self.record).await?;
                    }
                }
                (Some(_), _) => batches.extend(batch.iter().rev().map(|change| vec![*change])),
            }
        }
        Ok(())
    }
}

/// Those that `--prepare` may add.
fn rules(table: &Declarations) -> impl Iterator<Item = &Constraint> {
    table.constraints.iter().filter(|it| matches!(it.kind, ConstraintKind::Unique | ConstraintKind::Check))
}

/// A plan only adds, so it fails if the target may have a rule that the source has dropped or changed since.
fn check_prepared(prepared: &mut PreparedRules, old: &Declarations, new: &Declarations) -> Result<()> {
    let digest = |it: &Constraint| crc32fast::hash(format!("{}\0{}", it.name, it.definition).as_bytes());
    let present: BTreeSet<_> = rules(old).map(digest).collect();
    let added: Vec<_> = rules(new).filter(|rule| !prepared.of_target.contains(&rule.name)).collect();
    if !prepared.of_source.is_subset(&present) && !added.is_empty() {
        return Err(not_ready(format!(
            "one of its unique keys or checks was dropped or changed after --prepare. Drop these from its target, and \
             prepare again: {}",
            listed(added)
        )));
    }
    prepared.of_source = present;
    Ok(())
}

fn moved<'a>(table: &'a Table, is_created: bool, old: &'a Declarations, new: &'a Declarations) -> MovedTable<'a> {
    let (binding, name) = (&table.binding, table.name());
    let origin = |column| Some(binding.setup.definition.columns[binding.mapping.origin_of(column)?].name.as_str());
    let origins = (0..binding.mapping.layout.columns.len()).map(origin).collect();
    MovedTable {
        name,
        target: &binding.target,
        origins,
        has_all_rows: !binding.mapping.has_filter(),
        keeps_rows: binding.setup.keeps_rows,
        is_created,
        old,
        new,
    }
}

/// Gives the sink's refusal, if there is one. Waits about a lease for the locks.
async fn run(
    sink: &mut SinkSession,
    batch: &[&Change],
    statements: &[String],
    lease: std::time::Duration,
) -> Result<Option<Problem>> {
    for statement in statements {
        let began = Instant::now();
        let problem = loop {
            match sink.run_completion(statement).await {
                Err(it)
                    if it.reason == Reason::Contention && it.cause != Cause::Duplicate && began.elapsed() < lease => {}
                outcome => break outcome.err(),
            }
        };
        match problem {
            None => {}
            Some(problem) if problem.severity() == Severity::Table || problem.cause == Cause::Duplicate => {
                for undo in batch.iter().filter_map(|change| change.undo.as_ref()) {
                    sink.run_completion(undo).await?;
                }
                return Ok(Some(problem));
            }
            Some(problem) => return Err(problem.about(&batch[0].subject)),
        }
    }
    Ok(None)
}

/// The stream then waits for its own lock, and not for a target's, which would get that table held.
async fn with_stream_stopped<T>(
    stopper: &mut SinkSession,
    lease: std::time::Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (mut txn, mut work) = (stopper.begin().await?, std::pin::pin!(work));
    loop {
        match tokio::time::timeout(lease / 4, &mut work).await {
            Ok(outcome) => return txn.rollback().await.and(outcome),
            Err(_) => txn.ledger.keep_alive().await?,
        }
    }
}
