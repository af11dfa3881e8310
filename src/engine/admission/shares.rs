//! Finds a table its target, and makes sure that nobody else owns its share.

use crate::engine::binding::no_target;
use crate::engine::evolution;
use crate::model::{Problem, Reason, Result, Severity, Share, TableName, TargetLayout, TargetName, same_name};
use crate::sink::SinkSession;
use crate::sink::Target;
use crate::sink::ledger::{TARGET_LOST, TableSetup};
use crate::source::SourceSession;

/// Passes on the outcome of the work under the lock. After a wider failure the connection is closed anyway.
pub async fn unlock<T>(sink: &mut SinkSession, target: &TargetName, outcome: Result<T>) -> Result<T> {
    if outcome.as_ref().err().is_none_or(|problem| problem.severity() == Severity::Table) {
        sink.unlock_target(target).await?;
    }
    outcome
}

/// Under the lock. The table need not fit the layout yet.
pub async fn find_target(sink: &mut SinkSession, layout: &TargetLayout) -> Result<Option<Target>> {
    Ok(sink.describe(&layout.share.target).await?.map(|table| Target { layout: layout.clone(), table }))
}

/// The setup that a target was created for by a worker that got no further, if nothing has been written to it since.
pub async fn unused_draft(sink: &mut SinkSession, target: &Target, id: i64) -> Result<Option<TableSetup>> {
    let draft = sink.ledger.draft(id).await?.filter(|draft| draft.options.share.target == target.layout.share.target);
    let mut whole = target.clone();
    whole.layout.share.source_value = None;
    Ok(if draft.is_none() || sink.has_rows(&whole).await? { None } else { draft })
}

/// Under the lock.
pub async fn create(sink: &mut SinkSession, setup: &TableSetup, layout: &TargetLayout, rows: u64) -> Result<Target> {
    let (name, source) = (&layout.share.target, &setup.definition.name);
    let left_out = evolution::check_design(sink, layout).await?;
    // The source may change before the table has started, and the target must not pass for the user's then.
    let id = sink.ledger.table_id(source);
    let mut txn = sink.begin().await?;
    txn.register(source, name);
    txn.keep_draft(id, setup);
    txn.commit().await?;
    // First, or a crash could leave an empty table that the ledger takes for copied.
    sink.ledger.lose_target(name, TARGET_LOST).await?;
    sink.create_target(layout, rows).await?;
    tracing::info!(target_table = %name, "created a target");
    for advice in left_out {
        tracing::warn!(target_table = %name, reason = %advice.reason, "{advice}");
    }
    find_target(sink, layout).await?.ok_or_else(|| no_target(layout))
}

/// Under the lock, for a table that goes on under a spec with new system columns.
pub async fn add_times(sink: &mut SinkSession, layout: &TargetLayout, id: i64) -> Result<Target> {
    let mut target = find_target(sink, layout).await?.ok_or_else(|| no_target(layout))?;
    let times = target.add_missing_times(sink.type_rules(layout).await?.as_ref());
    crate::engine::evolution::alter(sink, &mut target, id, &times).await.map(|()| target)
}

/// Under a new name for the mark of deleted rows, those under the old one would pass for live.
pub fn check_marks(before: &TableSetup, target: &Target) -> Result<()> {
    match (&before.options.system.deleted_at, &target.layout.system.deleted_at) {
        (Some(old), Some(new)) if !same_name(old, new) && target.table.column(old).is_some() => {
            Err(Reason::TargetIncompatible
                .because(format!("the target marks its deleted rows in column {old}. Rename that to {new} there")))
        }
        _ => Ok(()),
    }
}

/// Fails if another table owns the share. Says whether others write to it by agreement.
pub async fn check_share(sink: &mut SinkSession, target: &Target, id: i64) -> Result<bool> {
    let share = &target.layout.share;
    let has_exact_values = sink.has_exact_source_values(target);
    let claimants = sink.ledger.claimants(share, has_exact_values, id).await?;
    for other in &claimants {
        let overlaps = match (&share.source_value, &other.share.source_value) {
            (Some(_), Some(source_value)) => sink.is_same_source_value(target, &source_value.value).await?,
            _ => !(share.pooled && other.share.pooled),
        };
        if overlaps {
            return Err(share_conflict(share, &other.description));
        }
    }
    Ok(share.pooled && !claimants.is_empty())
}

pub fn share_conflict(share: &Share, owner: &str) -> Problem {
    let remedy = if share.source_value.is_some() { "another sourceValue" } else { "a sink.sourceColumn" };
    Reason::ShareConflict.because(format!(
        "{share} belongs to {owner}. Set another target or {remedy}, or release it with tablesync forget"
    ))
}

/// For a table on the sink's own server.
pub fn refuse_own_target(name: &TableName, share: &Share, sink: &SinkSession) -> Result<()> {
    let own = sink.stored_name(&name.into());
    let target = sink.stored_name(&share.target);
    if own.database == target.database && same_name(&own.table, &target.table) {
        return Err(
            Reason::TargetIncompatible.because("it is its own target. Set another target, or another sink database")
        );
    }
    Ok(())
}

pub async fn is_on_one_server(source: &mut dyn SourceSession, sink: &mut SinkSession) -> Result<bool> {
    sink.is_instance(&source.instance().await?).await
}
