//! The tables of a cut-over, and whether they are ready for it.

use std::collections::HashMap;

use super::not_ready;
use crate::engine::Job;
use crate::engine::admission::{Verdict, is_on_one_server, list_tables, verdict};
use crate::engine::binding::{Binding, mapping_of, no_target, prepare};
use crate::engine::context::WorkerContext;
use crate::engine::copy::Link;
use crate::model::{Reason, Result, TableName};
use crate::sink::ledger::{TableProgress, TableRecord};
use crate::sink::{SinkSession, Target};

/// The most tables that a message names.
const NAMED: usize = 10;

pub struct Table {
    pub progress: TableProgress,
    pub binding: Binding,
    /// Changes when it is copied again, or altered.
    pub digest: u32,
}

impl Table {
    pub fn name(&self) -> &TableName {
        &self.progress.name
    }
}

pub fn digest(record: &TableRecord) -> u32 {
    crc32fast::hash(&serde_json::to_vec(&(record.generation, &record.setup)).unwrap_or_default())
}

/// Reads like `a, b and 3 more`.
pub fn listed(all: impl IntoIterator<Item = impl ToString>) -> String {
    let mut all: Vec<_> = all.into_iter().map(|it| it.to_string()).collect();
    let more = all.split_off(all.len().min(NAMED)).len();
    all.join(", ") + &if more == 0 { String::new() } else { format!(" and {more} more") }
}

pub async fn check_sync(job: &Job) -> Result<()> {
    if !job.follows_log() || job.source_spec().stop_at.is_some() {
        return Err(Reason::InvalidSpec
            .because("a cut-over follows the log to its end. Run the sync in mode SnapshotAndStream, with no stopAt"));
    }
    let ledger = &mut job.visit_sink().await?.ledger;
    if !ledger.exists().await? || ledger.source().await?.is_none_or(|record| record.checkpoint.is_none()) {
        return Err(not_ready("it has never run with this name, namespace and sink. Run the sync first"));
    }
    if !ledger.can_cut_over() {
        return Err(not_ready("its ledger is of an earlier release. Run the sync with this one first"));
    }
    Ok(())
}

/// As the ledger has them.
pub async fn load(sink: &mut SinkSession) -> Result<Vec<Table>> {
    let mut progress = sink.ledger.progress().await?;
    progress.sort_by(|a, b| a.name.cmp(&b.name));
    let held = progress.iter().filter_map(|table| Some((&table.name, table.hold.as_ref()?)));
    if let Some((name, hold)) = held.clone().next() {
        return Err(not_ready(format!("tables are held: {}. Of {name}: {hold}", listed(held.map(|(name, _)| name)))));
    }
    let copying: Vec<_> = progress.iter().filter(|table| !table.is_copied()).map(|table| &table.name).collect();
    if !copying.is_empty() {
        return Err(not_ready(format!("tables are not copied yet: {}. Let the sync catch up", listed(copying))));
    }
    let mut records: HashMap<_, _> = sink.ledger.tables().await?.into_iter().map(|it| (it.name.clone(), it)).collect();
    let targets = sink.describe_all(&progress.iter().map(|table| &table.target).collect::<Vec<_>>()).await?;
    let table = |(progress, target): (TableProgress, Result<Option<_>>)| {
        let record =
            records.remove(&progress.name).ok_or_else(|| not_ready("a table has just left the sync. Try again"))?;
        let (setup, mapping) = mapping_of(&record)?;
        let table = target.and_then(|table| table.ok_or_else(|| no_target(&mapping.layout)));
        let table = table.map_err(|problem| problem.about(format_args!("table {}", record.name)))?;
        let target = Target { layout: mapping.layout.clone(), table };
        // A cut-over appends nothing.
        let binding = Binding { id: record.id, setup, mapping, target, history: None };
        Ok(Table { progress, digest: digest(&record), binding })
    };
    progress.into_iter().zip(targets).map(table).collect()
}

/// `load`, if they are the tables that the manifest asks for, as it asks for them.
pub async fn load_ready(context: &WorkerContext, link: &mut Link) -> Result<Vec<Table>> {
    let tables = load(&mut link.sink).await?;
    check_selection(context, link).await?;
    for table in &tables {
        if table.binding.target.deleted_at().is_some() || !table.binding.setup.options.masks.is_empty() {
            return Err(not_ready(format!(
                "the target of {} has masked values or keeps deleted rows, so no application can move onto it. Sync \
                 into another, with no masks or deletedAtColumn",
                table.name()
            )));
        }
        prepare(&table.binding.mapping, link.source.as_mut()).await?;
    }
    if tables.is_empty() {
        return Err(not_ready("it has no table. Correct its tables, or the user's grants"));
    }
    Ok(tables)
}

pub async fn check_selection(context: &WorkerContext, link: &mut Link) -> Result<()> {
    let router = context.job.router()?;
    let records = link.sink.ledger.tables().await?.into_iter().filter(|record| record.active);
    let mut records: HashMap<_, _> = records.map(|record| (record.name.clone(), record)).collect();
    let (found, _) = list_tables(link.source.as_mut(), &router).await?;
    let (is_shared, mut unlike) = (is_on_one_server(link.source.as_mut(), &mut link.sink).await?, Vec::new());
    for (name, route) in router.select(found.into_iter().chain(records.keys().cloned())) {
        let is_in_effect = match records.remove(&name) {
            Some(record) => {
                route.revision <= record.revision
                    && verdict(Some(&record), &route, &context.job.spec) == Verdict::Resume
            }
            None => is_shared && link.sink.ledger.is_target(&name).await?,
        };
        unlike.extend((!is_in_effect).then_some(name));
    }
    unlike.extend(records.into_keys());
    if unlike.is_empty() {
        return Ok(());
    }
    Err(not_ready(format!(
        "tables are not copied as this manifest asks: {}. Run the sync with it, and let it catch up",
        listed(unlike)
    )))
}
