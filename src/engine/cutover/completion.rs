//! Has the sink plan what its targets lack, and runs that.

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use super::tables::Table;
use super::{Move, Statement, not_ready};
use crate::model::{Cause, Declarations, Dialect, Problem, Reason, Result, Schema, Severity, TableName};
use crate::sink::{self, Change, Completion, Moment, MovedTable, SinkSession, Topic, statements_of};

impl Move {
    /// From both catalogs as they are now.
    pub(super) async fn plan_completion(&mut self) -> Result<()> {
        let own: Vec<_> = self.tables.iter().filter(|table| !table.binding.mapping.layout.is_merged()).collect();
        let sources: Vec<_> = self.tables.iter().map(|table| table.name().clone()).collect();
        let targets: Vec<_> = self.tables.iter().map(|table| table.binding.target.table.name.clone()).collect();
        let (old, new) = tokio::try_join!(self.link.source.schema(&sources), self.link.sink.schema(&targets))?;
        let mut tables = Vec::new();
        for table in own {
            let declared = old.tables.get(table.name()).zip(new.tables.get(&table.binding.target.table.name));
            let (old, new) =
                declared.ok_or_else(|| not_ready(format!("table {} or its target is gone", table.name())))?;
            let is_created = self.record.completing.contains(&table.binding.id)
                || table.binding.setup.is_created.unwrap_or_else(|| new.is_bare());
            if is_created {
                self.record.completing.insert(table.binding.id);
            }
            tables.push(moved(table, is_created, old, new));
        }
        let moved = sink::Move { tables, old: &old, new: &new, keeps_way_back: self.keeps_way_back };
        self.plan = self.link.sink.plan_completion(&moved).await?;
        let listed = self.link.source.list_tables().await?;
        name_omissions(&mut self.plan, &moved, &self.tables, &listed);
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
            batch.retain(|change| !self.failed.contains(&change.subject));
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
                    self.report.not_carried_over.insert(format!("{}: {note}", change.subject));
                    self.failed.insert(change.subject.clone());
                }
                (Some(_), _) => batches.extend(batch.iter().rev().map(|change| vec![*change])),
            }
        }
        Ok(())
    }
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

/// What no sink's plan looks at. An object of which the sink has a namesake counts as the user's own work.
fn name_omissions(plan: &mut Completion, moved: &sink::Move<'_>, tables: &[Table], listed: &[TableName]) {
    let Schema { objects, .. } = moved.old;
    let namesakes: HashSet<_> = moved.new.objects.iter().map(|(kind, name)| (kind, &name.table)).collect();
    let missing = objects.iter().filter(|(kind, name)| !namesakes.contains(&(kind, &name.table)));
    plan.omissions.extend(missing.map(|(kind, name)| format!("{kind} {name}")));

    let schemas: BTreeSet<_> = tables.iter().map(|table| &table.name().database).collect();
    let known: HashSet<_> = tables.iter().flat_map(|table| [table.name(), &table.binding.target.table.name]).collect();
    for name in
        listed.iter().filter(|name| schemas.contains(&name.database) && !known.contains(name) && !name.is_ledger())
    {
        plan.omit(&format!("table {name}"), "it is not in the sync");
    }
    for table in tables.iter().filter(|table| table.binding.mapping.layout.is_merged()) {
        let cause = format!("target {} is merged, so it has no single schema to restore", table.progress.target);
        plan.omit(&format!("{}: keys, defaults and counters", table.name()), cause);
    }
    for table in &moved.tables {
        plan.omissions
            .extend(table.old.features.iter().filter(|_| table.is_created).map(|feature| table.subject(feature)));
        for trigger in table.old.triggers.iter().filter(|old| table.new.triggers.iter().all(|new| new.name != old.name))
        {
            let subject = table.subject(format_args!("trigger {}", trigger.name));
            let is_told =
                plan.omissions.iter().any(|told| told.strip_prefix(&subject).is_some_and(|rest| rest.starts_with(':')));
            if !is_told && plan.changes.iter().all(|change| change.subject != subject) {
                plan.omissions.insert(subject);
            }
        }
    }
    plan.omissions.insert("users and grants".into());
    if tables.iter().any(|table| table.binding.setup.definition.dialect == Dialect::MySql) {
        plan.omissions.insert(
            "any trigger, routine or event that the source's user has no privilege on, and so cannot see".into(),
        );
    }
}
