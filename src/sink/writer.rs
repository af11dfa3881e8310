//! `Writer` for any SQL sink. Steps share a pipeline unless their target is known to need checks between statements.

use std::borrow::Cow;
use std::collections::HashSet;

use async_trait::async_trait;

use super::pipeline::{Answer, Pipeline, SqlWriter, has_meddlers, sighting};
use super::{Changeset, Failure, Operation, Step, Target, Writer, Written, guarded};
use crate::model::{Cause, Reason, Result, Severity};

/// A step, with its target as it is now.
struct Current<'a> {
    step: &'a Step<'a>,
    target: Cow<'a, Target>,
    goes_alone: bool,
}

#[async_trait]
impl<S: SqlWriter> Writer for S {
    async fn write(&mut self, changeset: &Changeset<'_>) -> Result<Written, Failure> {
        let mut steps = Vec::new();
        for step in changeset.steps() {
            steps.push(look_at(self, step).await.map_err(Failure::of(step.table_id))?);
        }
        let (mut rest, mut answers) = (&steps[..], Vec::new());
        while let Some(group) = rest.split_off(..group_length(rest)).filter(|group| !group.is_empty()) {
            if let [Current { step, target, .. }] = group {
                let answer = guarded::write_alone(self, target, &step.operation).await;
                let answer = answer.map_err(|problem| {
                    // The target may have a new unique key, which only a write with checks would learn of first.
                    if problem.cause != Cause::Duplicate || self.guard().watch.is_troublesome(target) {
                        return problem;
                    }
                    self.guard().watch.note_trouble(target);
                    Reason::Contention.because("a row has met another on a unique key; writing again with checks")
                });
                answers.push(answer.map_err(Failure::of(step.table_id))?);
            } else {
                answers.extend(write_together(self, group).await?);
            }
        }
        let mut written = Written::default();
        for (step, answer) in changeset.steps().iter().zip(answers) {
            let is_miss = matches!(step.operation, Operation::DeleteOne(_)) && answer.matched == 0;
            written.misses.extend(is_miss.then_some(step.table_id));
            written.displaced.extend(answer.has_displaced.then_some(step.table_id));
        }
        Ok(written)
    }
}

async fn look_at<'a>(session: &mut impl SqlWriter, step: &'a Step<'a>) -> Result<Current<'a>> {
    // These are part of a migration, during which the table need not fit its layout.
    if matches!(step.operation, Operation::Fill(..) | Operation::Move(..)) {
        return Ok(Current { step, target: Cow::Borrowed(step.target), goes_alone: true });
    }
    let target = current_target(session, step.target).await?;
    let goes_alone = matches!(step.operation, Operation::Load(_))
        || has_meddlers(session, &target).await?
        || session.guard().watch.is_troublesome(&target);
    Ok(Current { step, target, goes_alone })
}

/// The target with the definition that was last seen. Fails if that does not fit the layout.
async fn current_target<'t>(session: &mut impl SqlWriter, target: &'t Target) -> Result<Cow<'t, Target>> {
    let mut is_fresh = session.guard().is_proven(target);
    let sighting = loop {
        let sighting = sighting(session, target).await?;
        if sighting.table == target.table {
            return Ok(Cow::Borrowed(target));
        }
        let mut problems = session.check_target(&target.layout, &sighting.table).into_iter();
        match problems.find(|problem| problem.severity() != Severity::Advice) {
            None => break sighting,
            Some(problem) if is_fresh => return Err(problem),
            // Another session may have noted last what it saw before an ALTER.
            Some(_) => session.guard().forget(target),
        }
        is_fresh = true;
    };
    let current = Target { layout: target.layout.clone(), table: sighting.table.clone() };
    if session.has_exact_source_values(target) && !session.has_exact_source_values(&current) {
        return Err(Reason::TargetIncompatible.because(
            "the new collation of the target's source column may merge the rows of two sources. Make it a binary one",
        ));
    }
    Ok(Cow::Owned(current))
}

/// Rows that were put by key may have to be read back after their group, so no later step in it has their share.
fn group_length(steps: &[Current<'_>]) -> usize {
    let mut closed = HashSet::new();
    let joins = |current: &&Current<'_>| {
        let (layout, operation) = (&current.step.target.layout, &current.step.operation);
        let share = (
            layout.share.target.clone(),
            layout.share.source_value.as_ref().map(|source_value| source_value.value.clone()),
        );
        let is_open = !closed.contains(&share);
        closed.extend((matches!(operation, Operation::Put(_)) && !layout.key.is_empty()).then_some(share));
        is_open && !current.goes_alone
    };
    steps.iter().take_while(joins).count().max(1)
}

async fn write_together(session: &mut impl SqlWriter, group: &[Current<'_>]) -> Result<Vec<Answer>, Failure> {
    let mut pipeline = Pipeline::default();
    let send = async {
        for Current { step, target, .. } in group {
            pipeline.add(session, target, &step.operation).await?;
        }
        pipeline.flush(session).await
    };
    if let Err(mut problem) = send.await {
        let suspects = pipeline.culprit.map_or(group, |at| &group[at..=at]);
        // A duplicate may pass, and a script that is refused whole names no table. Steps that go alone settle both.
        if problem.cause == Cause::Duplicate || suspects.len() > 1 && problem.severity() == Severity::Table {
            for suspect in suspects {
                session.guard().watch.note_trouble(&suspect.target);
            }
            problem = Reason::Contention.because("the sink refused a write; writing again, one table at a time");
        }
        return Err(Failure { table_id: Some(suspects[0].step.table_id), problem });
    }
    for (Current { step, target, .. }, answer) in group.iter().zip(&pipeline.answers) {
        guarded::confirm_answer(session, target, &step.operation, *answer).await.map_err(Failure::of(step.table_id))?;
    }
    Ok(pipeline.answers)
}
