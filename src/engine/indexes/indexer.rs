//! The task that builds indexes. A build can take hours, so nothing else waits in it.

use std::convert::Infallible;
use std::sync::Arc;

use super::build::{build_deferred, follow};
use crate::engine::context::WorkerContext;
use crate::engine::copy::{Link, give_up};
use crate::engine::health::Health;
use crate::engine::reporter::Task;
use crate::model::{Result, Severity};
use crate::sink::ledger::TableProgress;

pub struct Indexer {
    context: Arc<WorkerContext>,
    health: Health,
}

impl Indexer {
    pub fn new(context: Arc<WorkerContext>) -> Self {
        Self { health: Health::new(context.clone(), Task::Indexer), context }
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            let Err(problem) = self.work().await;
            self.health.failed(problem).await?;
        }
    }

    async fn work(&mut self) -> Result<Infallible> {
        let context = self.context.as_ref();
        loop {
            context.signals.indexes_wait.notified().await;
            // In a reader's place, so that it stays within maxConnections.
            let _permit = context.reader_permits.acquire().await;
            let (mut link, mut outcome) = (Link::connect(context).await?, Ok(()));
            for table in link.sink.ledger.progress().await? {
                match build(context, &mut link, &table).await {
                    Err(problem) if problem.severity() == Severity::Table => {
                        let id = link.sink.ledger.table_id(&table.name);
                        drop(link);
                        give_up(context, id, table.generation, problem).await?;
                        break;
                    }
                    // It must not keep the other targets from their indexes.
                    other => outcome = outcome.and(other),
                }
            }
            outcome?;
            self.health.works();
        }
    }
}

async fn build(context: &WorkerContext, link: &mut Link, due: &TableProgress) -> Result<()> {
    let request = context.signals.indexes.due(due);
    if request.is_none() && !due.awaits_indexes {
        return Ok(());
    }
    let table = link.sink.ledger.table(link.sink.ledger.table_id(&due.name)).await?;
    let Some(table) = table.filter(|table| table.generation == due.generation) else { return Ok(()) };
    if due.awaits_indexes {
        build_deferred(link, &table).await?;
    }
    if let Some(request) = request
        && follow(context, link, &table, due.may_gain_indexes()).await?
    {
        context.signals.indexes.finish(due, request);
    }
    context.signals.copy_ended.notify_one();
    Ok(())
}
