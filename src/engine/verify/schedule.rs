//! Runs the checks that `spec.verify` asks for.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::check_table;
use crate::api::{Verdict, VerifySpec, VerifySummary};
use crate::engine::context::{Tuning, WorkerContext};
use crate::engine::health::Health;
use crate::engine::reporter::Task;
use crate::model::Result;
use crate::sink::ledger::TableProgress;

const AFTER_INCONCLUSIVE: Duration = Duration::from_mins(5);

/// Each table keeps its own schedule, so a restart repeats at most one table's check.
pub fn is_due(spec: Option<&VerifySpec>, table: &TableProgress, now: Timestamp) -> bool {
    let Some(spec) = spec.filter(|_| table.is_copied()) else { return false };
    let Some(last) = &table.verification else { return true };
    let age =
        last.time.as_ref().and_then(|time| Duration::try_from(now.duration_since(time.0)).ok()).unwrap_or_default();
    spec.revision > Some(last.revision)
        || spec.interval.is_some_and(|interval| age >= Duration::from(interval))
        || last.verdict == Verdict::Inconclusive && age >= AFTER_INCONCLUSIVE && !last.partial
}

pub fn summarize(spec: &VerifySpec, tables: &[TableProgress]) -> VerifySummary {
    let checks = || tables.iter().map(|table| table.verification.as_ref().filter(|_| table.is_copied()));
    let mut summary = VerifySummary {
        verdict: checks().flatten().map(|check| check.verdict).max(),
        unchecked: checks().filter(|check| check.is_none_or(|check| spec.revision > Some(check.revision))).count()
            as u64,
        revision: checks().map(|check| check.map_or(0, |check| check.revision)).min().unwrap_or(0),
        time: checks().flatten().filter_map(|check| check.time.clone()).min(),
        ..VerifySummary::default()
    };
    checks().flatten().for_each(|check| summary.differences += check.differences);
    summary
}

pub struct Verifier {
    context: Arc<WorkerContext>,
    health: Health,
}

impl Verifier {
    pub fn new(context: Arc<WorkerContext>) -> Self {
        Self { health: Health::new(context.clone(), Task::Verifier), context }
    }

    pub async fn run(mut self) -> Result<()> {
        loop {
            let Err(problem) = self.work().await;
            self.health.failed(problem).await?;
        }
    }

    async fn work(&mut self) -> Result<Infallible> {
        let mut tuning = self.context.tuning.subscribe();
        loop {
            self.context.signals.checks_wait.notified().await;
            let Some(spec) = &self.context.tuned().job.spec.verify else { continue };
            let is_called_off =
                |tuning: &Tuning| tuning.job.spec.verify.as_ref().is_none_or(|it| it.repair != spec.repair);
            tokio::select! {
                outcome = Box::pin(self.check_due(spec)) => outcome?,
                () = async { drop(tuning.wait_for(is_called_off).await) } => {}
            }
            self.health.works();
        }
    }

    async fn check_due(&mut self, spec: &VerifySpec) -> Result<()> {
        let context = self.context.as_ref();
        let _turn = if spec.repair { Some(context.repairs.lock().await) } else { None };
        // In a reader's place, so that it stays within maxConnections.
        let _permit = context.reader_permits.acquire().await;
        let (tables, mut link) = (context.connect_sink().await?.ledger.progress().await?, None);
        for table in tables.iter().filter(|table| is_due(Some(spec), table, Timestamp::now())) {
            let revision = spec.revision.max(table.verification.as_ref().map(|last| last.revision)).unwrap_or(0);
            let result = check_table(context, &mut link, table, (spec.repair, revision), &|_, _, _| ()).await?;
            let (verdict, counts) = (result.verdict, result.differences);
            tracing::info!(table = %table.name, ?verdict, counts.missing, counts.extra, counts.different, "checked a table");
            self.health.works();
        }
        Ok(())
    }
}
