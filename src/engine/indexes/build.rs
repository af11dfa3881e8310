//! Builds indexes beside the stream: those that a new target has put off, and those that its source has since gained.

use super::fate::{Fate, fates, native_key, obsolete, plain_key};
use crate::engine::binding::Binding;
use crate::engine::context::WorkerContext;
use crate::engine::copy::Link;
use crate::model::{Problem, Result, TargetName};
use crate::sink::IndexChanges;
use crate::sink::ledger::TableRecord;

/// `None` while the target is being altered.
async fn bind(link: &mut Link, table: &TableRecord) -> Result<Option<Binding>> {
    if table.setup.as_ref().is_none_or(|setup| setup.migration.is_some()) {
        return Ok(None);
    }
    let bound = Binding::of(table, &mut link.sink).await;
    // If it does not fit because it was altered just now, that is no reason to hold the table.
    if bound.is_err() && link.sink.ledger.table(table.id).await?.is_none_or(|now| now.setup != table.setup) {
        return Ok(None);
    }
    bound.map(Some)
}

fn warn(target: &TargetName, left_out: impl IntoIterator<Item = Problem>) {
    for problem in left_out {
        tracing::warn!(target_table = %target, reason = %problem.reason, "leaving out an index: {problem}");
    }
}

pub async fn build_deferred(link: &mut Link, table: &TableRecord) -> Result<()> {
    let Some(Binding { target, .. }) = bind(link, table).await?.filter(|_| table.is_copied()) else { return Ok(()) };
    tracing::debug!(target_table = %target.layout.share.target, "building the indexes of a target");
    warn(&target.layout.share.target, link.sink.build_indexes(&target).await?);
    Ok(())
}

/// Drops what is obsolete and, if it `may_build`, builds what is new. False if it must be tried again.
pub async fn follow(context: &WorkerContext, link: &mut Link, table: &TableRecord, may_build: bool) -> Result<bool> {
    let Some(binding) = bind(link, table).await? else { return Ok(false) };
    let Some(mut known) = link.sink.ledger.known_indexes(&[table.id]).await?.remove(&table.id) else { return Ok(true) };
    let listed = link.source.list_indexes(std::slice::from_ref(&table.name)).await?.pop().map_or(Vec::new(), |it| it.1);
    let (definition, target) = (&binding.setup.definition, &binding.target.layout.share.target);
    let (mut changes, mut left_out, mut native) = (IndexChanges::default(), Vec::new(), Vec::new());

    changes.obsolete = obsolete(&known, &listed).iter().filter_map(|key| known.remove(key)?).collect();
    if !changes.obsolete.is_empty() {
        let wanted = link.sink.ledger.indexes_of_others(target, table.id).await?;
        changes.obsolete.retain(|name| !wanted.contains(name) && !known.values().flatten().any(|own| own == name));
    }
    let takes_native = link.sink.takes_indexes_of(definition.dialect);
    for fate in fates(&listed, definition, &binding.mapping, takes_native) {
        if !may_build || known.contains_key(&fate.key()) {
            continue;
        }
        let key = fate.key();
        match fate {
            Fate::Plain(index) => changes.plain.push(index),
            Fate::Native(id) => native.push(id),
            Fate::LeftOut(_, advice) => {
                known.insert(key, None);
                left_out.push(advice);
            }
        }
    }
    // Rows from before an index may be of a kind that it refuses. The stream may in turn wait for an old one to go.
    let is_whole = native.is_empty() || link.await_stream(context).await?;
    if is_whole && !native.is_empty() {
        changes.native = link.source.native_indexes(&table.name).await?;
        changes.native.retain(|index| native.contains(&index.id));
    }
    let names = changes.plain.iter().map(|it| &it.name).chain(changes.native.iter().map(|it| &it.name));
    for index in names {
        tracing::info!(table = %table.name, index, "following an index of the source");
    }
    let Some(done) = link.sink.change_indexes(&binding.target, &changes).await? else { return Ok(false) };
    warn(target, left_out.into_iter().chain(done.left_out));
    // The next worker tries again those that have failed.
    let plain = changes.plain.iter().filter(|it| !done.failed.contains(&it.name));
    known.extend(plain.map(|index| (plain_key(index), None)));
    let built = changes.native.iter().zip(done.names).filter(|(it, _)| !done.failed.contains(&it.name));
    known.extend(built.map(|(index, name)| (native_key(index.id), name)));
    let mut txn = link.sink.begin().await?;
    // A target that was made anew meanwhile has none of them.
    if txn.ledger.table(table.id).await?.is_none_or(|now| now.generation != table.generation) {
        return txn.rollback().await.map(|()| false);
    }
    txn.keep_indexes(table.id, Some(&known));
    txn.commit().await.map(|()| is_whole)
}
