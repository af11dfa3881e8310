//! Builds the secondary indexes of a large created target once its rows are in: sorting them costs less than keeping
//! them up row by row.
//!
//! One online ALTER adds them all and removes the comment which says that they are owed, so the stream goes on.

use std::ops::RangeInclusive;

use async_trait::async_trait;

use super::guard::{LOCK_TIMEOUT, wait_for_locks};
use super::{Session, ddl};
use crate::model::{Problem, Reason, Result, Severity, TableName, same_name};
use crate::mysql::sql;
use crate::sink::watch::{ALTER_WAIT, lock_wait};
use crate::sink::{INDEXES_PENDING, Indexes, Store, Target};

/// Below, there is little to gain. Above, the changes made during the build may outgrow the server's log of them.
const ROWS_WORTH_DEFERRING: RangeInclusive<u64> = 100_000..=50_000_000;
const INTERRUPTED: u16 = 1317;

fn build_lock(target: &Target) -> String {
    format!("indexes {}", target.table.name.table)
}

impl Session {
    /// Older servers and MariaDB open each table to list its comment.
    fn lists_comments_cheaply(&self) -> bool {
        self.connection.flavor().is_mysql_since((8, 0, 0))
    }

    pub(super) async fn should_defer_indexes(&mut self, rows: u64) -> Result<bool> {
        // An ALTER stops all writes of a Galera cluster.
        if !ROWS_WORTH_DEFERRING.contains(&rows)
            || !self.lists_comments_cheaply()
            || self.connection.cluster().await?.is_some()
        {
            return Ok(false);
        }
        // The privilege is checked before the table is looked for.
        let absent = sql::table(&TableName::new(&self.database, "_tablesync_absent"));
        match self.query(&format!("ALTER TABLE {absent} ENABLE KEYS")).await {
            Err(problem) if problem.severity() == Severity::Transient => Err(problem),
            outcome => Ok(outcome.is_err_and(|problem| problem.reason == Reason::TableNotFound)),
        }
    }

    /// A build would keep the stream's ALTER waiting to its end, so it starts again afterwards.
    pub(super) async fn stop_index_build(&mut self, target: &Target) -> Result<()> {
        if let Some(builder) = self.lock_holder(&build_lock(target)).await? {
            // It may have ended by now, or belong to another user.
            self.query(&format!("KILL QUERY {builder}")).await.ok();
        }
        Ok(())
    }

    async fn add_indexes(&mut self, target: &Target) -> Result<Vec<Problem>> {
        let (name, mut left_out) = (&target.table.name.table, Vec::new());
        if !self.unindexed().await?.contains(name) {
            return Ok(left_out);
        }
        let mut indexes = self.rules().await?.indexes(&target.layout, &target.table.columns, &mut left_out);
        indexes.retain(|index| !target.table.indexes.iter().any(|own| same_name(&own.name, &index.name)));
        let statement = ddl::add_indexes(name, &indexes);
        // The stream's writes queue behind an ALTER that waits for its lock, so it gives way long before they would.
        let outcome = self.query(&format!("{}; {statement}", wait_for_locks(ALTER_WAIT.as_secs()))).await;
        let code = self.connection.last_error();
        self.query(&wait_for_locks(lock_wait(self.lease_seconds))).await?;
        match (outcome, code) {
            (Ok(_), _) => Ok(left_out),
            (Err(_), Some(LOCK_TIMEOUT | INTERRUPTED)) => {
                tracing::info!(target_table = name, "the indexes of a target wait for a transaction or an ALTER on it");
                tokio::time::sleep(ALTER_WAIT).await;
                Ok(Vec::new())
            }
            (Err(problem), _) if problem.severity() != Severity::Table => Err(problem),
            // The rows are right, so this must not hold the table.
            (Err(problem), _) => Err(Reason::ServerBusy.because(format!(
                "the indexes of target {name} cannot be built: {problem}. The sink may need more room in tmpdir, or a \
                 larger innodb_online_alter_log_max_size. To build them yourself, run there: {statement}"
            ))),
        }
    }
}

#[async_trait]
impl Indexes for Session {
    async fn unindexed(&mut self) -> Result<Vec<String>> {
        if !self.lists_comments_cheaply() {
            return Ok(Vec::new());
        }
        let query = format!(
            "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = {} AND TABLE_COMMENT = '{INDEXES_PENDING}'",
            sql::text(&self.database)
        );
        Ok(self.query(&query).await?.rows().map(|row| row.text(0)).collect())
    }

    async fn build_indexes(&mut self, target: &Target) -> Result<Vec<Problem>> {
        let name = build_lock(target);
        let left_out = if self.try_lock(&name, 0).await? { self.add_indexes(target).await? } else { Vec::new() };
        self.unlock(&name).await.map(|()| left_out)
    }
}
