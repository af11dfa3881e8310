//! Takes a source out of the ledger for good.

use super::Job;
use crate::model::{Reason, Result, Share, TargetLayout};
use crate::sink::SinkSession;
use crate::sink::ledger::{CutoverStage, Lapse, SourceKey, SourceRecord, random_id};
use crate::sink::{Changeset, Operation, Target};

pub struct Forgotten {
    pub shares: Vec<Share>,
    /// What is left for a person to do.
    pub remainder: Option<String>,
}

/// Releases the shares of the source with this name, which need not be in the spec any more, and its hold on the log.
/// With `table`, only that one, which must have left the sync.
pub async fn forget(job: &Job, source: &str, table: Option<&str>, delete_rows: bool) -> Result<Forgotten> {
    let key = SourceKey { source: source.into(), ..job.key() };
    let mut sink = SinkSession::connect(job.open_sink().as_ref(), &key, None).await?;
    let has_ledger = sink.ledger.exists().await?;
    if !has_ledger || sink.ledger.source().await?.is_none() {
        if table.is_none() && release_orphan(job, source, has_ledger).await? {
            let remainder = "The sink had no record of it. Its replication slot was dropped.";
            return Ok(Forgotten { shares: Vec::new(), remainder: Some(remainder.into()) });
        }
        return Err(Reason::InvalidSpec.because(format!(
            "the ledger has no source {source} of TableSync {}/{}. Check the name, the namespace and the sink. To drop \
             the replication slot of a sync whose sink is gone, pass a file that has the source",
            job.namespace, job.name
        )));
    }
    if table.is_none() && sink.ledger.is_attended().await? {
        return Err(Reason::Contention.because(format!(
            "a worker is running source {source}. Remove the source from the spec, or suspend the sync"
        )));
    }
    let is_cut_over = sink.ledger.is_cut_over().await?;
    if is_cut_over && delete_rows {
        return Err(Reason::CutOver
            .because("the sync was cut over, so its rows are the application's. Leave out --delete-rows"));
    }
    if table.is_none() && !is_cut_over {
        sink.ledger.take_over(random_id(), None).await?;
    }
    // One transaction, so that a failure leaves the source as it was.
    let (mut txn, SourceRecord { checkpoint, .. }) = sink.begin_with_record().await?;
    let mut tables = txn.ledger.tables().await?;
    if let Some(name) = table {
        tables.retain(|table| table.name.to_string() == name && !table.active);
        if tables.is_empty() {
            return Err(Reason::InvalidSpec.because(format!(
                "no table {name} has left source {source}. Name it as database.table, and take it out of the running sync first"
            )));
        }
    }
    let shares: Vec<_> = tables.iter().filter_map(|table| Some(table.setup.as_ref()?.options.share.clone())).collect();
    if let Some(share) = shares.iter().find(|share| delete_rows && share.pooled) {
        return Err(Reason::ShareConflict.because(format!(
            "under keysAreDisjoint, the source's rows in {share} cannot be told from others. Leave out --delete-rows"
        )));
    }
    for table in &tables {
        // This ends the claims of readers in other pods.
        txn.mark_stale(table.id, &Lapse::Underway);
    }
    for record in tables.iter().filter(|_| delete_rows) {
        let Some(share) = record.setup.as_ref().map(|setup| setup.options.share.clone()) else { continue };
        if let Some(table) = txn.describe(&share.target).await? {
            let layout = TargetLayout::of(share);
            txn.write(&Changeset::of(record.id, &Target { layout, table }, [Operation::Clear])).await?;
        }
    }
    if table.is_some() {
        txn.erase_table(tables[0].id);
        return txn.commit().await.map(|()| Forgotten { shares, remainder: None });
    }
    // First, since only a source that the ledger has can be forgotten again.
    let remainder = match job.spec.sources.iter().position(|it| it.name == source) {
        _ if is_cut_over && txn.ledger.cutover().await?.stage == CutoverStage::Done => None,
        Some(source) => release_log(&Job { source, ..job.clone() }).await.map(|()| None)?,
        None => checkpoint.and_then(|checkpoint| crate::source::left_behind(&checkpoint, &job.owner(), source)),
    };
    txn.erase_source();
    txn.commit().await.map(|()| Forgotten { shares, remainder })
}

/// Releases the log that a source keeps for a ledger which is gone, and says whether it kept any.
async fn release_orphan(job: &Job, source: &str, has_ledger: bool) -> Result<bool> {
    let Some(source) = job.spec.sources.iter().position(|it| it.name == source) else { return Ok(false) };
    let job = Job { source, ..job.clone() };
    let server = job.open_source();
    // A slot that the user has named may be that of another sync in this ledger.
    if !server.takes_subscriptions() || has_ledger && job.source_spec().connection().slot.is_some() {
        return Ok(false);
    }
    let mut session = server.connect().await?;
    if session.retained_log().await?.is_none() {
        return Ok(false);
    }
    session.release_log().await.map(|()| true)
}

async fn release_log(job: &Job) -> Result<()> {
    let source = job.open_source();
    if source.takes_subscriptions() {
        let released = async { source.connect().await?.release_log().await }.await;
        released.map_err(|problem| {
            problem
                .reason
                .because(format!("{problem}. If the server is gone for good, take the source out of the file"))
        })?;
    }
    Ok(())
}
