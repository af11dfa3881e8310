//! Gathers the statements of a SQL sink into scripts, each of which takes one round trip.
//!
//! A server stops a script at its first error. Nothing commits before every answer has been read and judged.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::watch::{Effect, Guard, Sighting};
use super::{Catalog, Operation, Reads, Target};
use crate::model::{Problem, Reason, Result, Row, RowBatch, TargetLayout};

pub const SCRIPT_BYTES: usize = 1 << 20;
/// The most bytes that a sink's checks add to a statement.
pub const FRAME_BYTES: usize = 2048;

/// What a SQL server adds to the generic `Writer`.
#[async_trait]
pub trait SqlWriter: Reads + Catalog + Sized {
    fn guard(&mut self) -> &mut Guard;

    /// The longest script that the server takes. A single statement may be longer.
    fn script_bytes(&self) -> usize {
        SCRIPT_BYTES
    }

    /// The rows as `Reads` gives them once they are stored.
    fn as_stored(&self, layout: &TargetLayout, rows: &[Row<'_>]) -> RowBatch;

    /// What may have changed a row of the target, for a message.
    async fn name_meddlers(&mut self, target: &Target) -> Result<String>;

    /// Pushes the operation's statements. It may catch an error only if the pipeline `is_alone`, since otherwise the
    /// error may be another operation's.
    async fn queue<'a>(
        &mut self,
        pipeline: &mut Pipeline<'a>,
        target: &'a Target,
        operation: &Operation<'a>,
    ) -> Result<()>;

    /// Runs the statements as one script, and gives a reply for each up to the first error.
    async fn send(&mut self, statements: &[Statement<'_>]) -> (Vec<Reply>, Option<Refusal>);
}

/// How the triggers that a statement runs become known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triggers {
    /// By the catalog, by its reply, or by that of a statement which stands in for it.
    Told,
    /// In no way, so it counts as having run one.
    Hidden,
    /// By its reply. The statements after it are right only if there are none.
    PresumedAbsent,
}

pub struct Statement<'a> {
    pub target: &'a Target,
    pub effect: Effect,
    pub text: Vec<u8>,
    /// The rows of a bulk load. One script has at most one.
    pub input: Vec<u8>,
    /// Where it writes the source's values: the rows that a warning's number refers to.
    pub rows: Option<Vec<Row<'a>>>,
    pub triggers: Triggers,
    /// If it matches more rows than these, it has displaced some: see `Written::displaced`.
    pub harmless_matches: u64,
    /// The script must first lock the target's definition and read its stamp.
    pub reads_stamp: bool,
    /// It must then also look whether the table is empty, which would mean that somebody else has emptied it.
    pub expects_rows: bool,
    operation: usize,
}

impl<'a> Statement<'a> {
    pub fn new(target: &'a Target, effect: Effect, text: impl Into<Vec<u8>>) -> Self {
        Self {
            target,
            effect,
            text: text.into(),
            input: Vec::new(),
            rows: None,
            triggers: Triggers::Told,
            harmless_matches: u64::MAX,
            reads_stamp: false,
            expects_rows: false,
            operation: 0,
        }
    }

    pub fn with_input(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    pub fn with_rows(self, rows: impl IntoIterator<Item = Row<'a>>) -> Self {
        Self { rows: Some(rows.into_iter().collect()), ..self }
    }
}

/// What the server said to one statement.
#[derive(Default)]
pub struct Reply {
    pub stamp: String,
    pub is_empty: bool,
    pub matched: u64,
    pub has_run_trigger: bool,
    /// The server has only warned, but it has changed a value.
    pub rejection: Option<Problem>,
    /// It has warned, and not said of what.
    pub has_hidden_warnings: bool,
}

/// An error, with the place of its statement in the script unless the server refused the script as a whole.
pub struct Refusal(pub Option<usize>, pub Problem);

/// What all statements of one operation did.
#[derive(Clone, Copy, Default)]
pub struct Answer {
    pub matched: u64,
    /// A trigger or the like may have changed a row.
    pub is_meddled: bool,
    pub has_displaced: bool,
}

#[derive(Default)]
pub struct Pipeline<'a> {
    /// It has only one operation.
    pub is_alone: bool,
    /// One for each operation so far. They are complete after a flush.
    pub answers: Vec<Answer>,
    /// After an error, the operation that it belongs to.
    pub culprit: Option<usize>,
    waiting: Vec<Statement<'a>>,
    bytes: usize,
}

impl<'a> Pipeline<'a> {
    pub async fn add(
        &mut self,
        session: &mut impl SqlWriter,
        target: &'a Target,
        operation: &Operation<'a>,
    ) -> Result<()> {
        self.culprit = Some(self.answers.len());
        self.answers.push(Answer::default());
        session.queue(self, target, operation).await
    }

    /// The statement may be sent now or later.
    pub async fn push(&mut self, session: &mut impl SqlWriter, statement: Statement<'a>) -> Result<()> {
        let bytes = statement.text.len() + FRAME_BYTES;
        let is_second_load = !statement.input.is_empty() && self.waiting.iter().any(|it| !it.input.is_empty());
        if is_second_load || self.bytes + bytes > session.script_bytes() {
            self.flush(session).await?;
        }
        self.waiting.push(Statement { operation: self.answers.len() - 1, ..statement });
        self.bytes += bytes;
        // The next statement would send it anyway, but only after taking as much memory again.
        if self.bytes >= session.script_bytes() { self.flush(session).await } else { Ok(()) }
    }

    /// Sends all that waits, and judges the replies.
    pub async fn flush(&mut self, session: &mut impl SqlWriter) -> Result<()> {
        let mut statements = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        if statements.is_empty() {
            return Ok(());
        }
        let (current, mut asked, mut sightings) = (self.culprit, HashSet::new(), Vec::new());
        for statement in &mut statements {
            let target = statement.target;
            self.culprit = Some(statement.operation);
            sightings.push(sighting(session, target).await?);
            statement.reads_stamp = !session.guard().is_proven(target) && asked.insert(&target.layout.share.target);
            statement.expects_rows = statement.reads_stamp && session.guard().watch.expects_rows(target);
        }
        let (replies, refusal) = session.send(&statements).await;
        // A delete ends the watch for an emptied table, so it is noted only once that table has been seen to have rows.
        for (statement, reply) in statements.iter().zip(&replies) {
            if reply.is_empty {
                self.culprit = Some(statement.operation);
                session.guard().watch.expect_no_rows(statement.target);
                return Err(lost(statement.target));
            }
            session.guard().note_effect(statement.target, statement.effect);
        }
        if let Some(Refusal(place, problem)) = refusal {
            self.culprit = place.map(|place| statements[place].operation);
            return Err(problem);
        }
        for ((statement, sighting), reply) in statements.iter().zip(sightings).zip(replies) {
            self.culprit = Some(statement.operation);
            if statement.reads_stamp {
                confirm_definition(session, statement.target, &sighting, &reply).await?;
            }
            let is_meddled =
                reply.has_run_trigger || statement.triggers == Triggers::Hidden || !sighting.traits.meddlers.is_empty();
            if statement.effect == Effect::Adds && statement.input.is_empty() {
                session.guard().watch.note_insert(statement.target, is_meddled);
            }
            if statement.triggers == Triggers::PresumedAbsent && reply.has_run_trigger {
                session.guard().watch.note_trouble(statement.target);
                return Err(has_trigger(statement.target));
            }
            reply.rejection.map_or(Ok(()), Err)?;
            if reply.has_hidden_warnings {
                session.guard().watch.note_hidden_warnings(statement.target);
            }
            let answer = &mut self.answers[statement.operation];
            answer.matched += reply.matched;
            answer.is_meddled |= is_meddled || reply.has_hidden_warnings;
            answer.has_displaced |= reply.matched > statement.harmless_matches;
        }
        self.culprit = current;
        Ok(())
    }
}

/// The target as this transaction takes it to be.
pub async fn sighting(session: &mut impl SqlWriter, target: &Target) -> Result<Arc<Sighting>> {
    if let Some(sighting) = session.guard().sighting(target) {
        return Ok(sighting);
    }
    session.describe(&target.layout.share.target).await?;
    session.guard().sighting(target).ok_or_else(|| lost(target))
}

/// Whether the catalog shows something that can change the target's rows.
pub async fn has_meddlers(session: &mut impl SqlWriter, target: &Target) -> Result<bool> {
    Ok(!sighting(session, target).await?.traits.meddlers.is_empty())
}

/// Judges what a transaction's first write to a target has found out about it.
async fn confirm_definition(
    session: &mut impl SqlWriter,
    target: &Target,
    old: &Sighting,
    reply: &Reply,
) -> Result<()> {
    let name = &target.layout.share.target;
    if reply.stamp != old.stamp {
        session.describe(name).await?;
        let new = session.guard().watch.sighting(name).filter(|new| new.traits.id == old.traits.id);
        let new = new.ok_or_else(|| lost(target))?;
        if (&new.stamp, &new.table, &new.traits) != (&reply.stamp, &old.table, &old.traits) {
            return Err(Reason::Contention.because(format!("target {name} has changed; writing again")));
        }
    }
    session.guard().prove(target);
    Ok(())
}

pub fn has_trigger(target: &Target) -> Problem {
    Reason::Contention
        .because(format!("target {} has a trigger; writing again with checks", target.layout.share.target))
}

fn lost(target: &Target) -> Problem {
    Reason::TargetNotFound.because(format!(
        "somebody has emptied or replaced target {}, so its tables start again",
        target.layout.share.target
    ))
}
