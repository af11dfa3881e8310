//! Sends the statements on targets: with the proof that the table is as it was seen, and with no long wait for a lock.
//!
//! MySQL hides triggers from a user who may not create them. But a session's own optimizer trace has an entry, or
//! says that it withholds one, for each stored program that a statement ran. MariaDB counts them.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::Session;
use crate::model::{Problem, Reason, Result, Row, RowBatch, TableDefinition, TableName};
use crate::mysql::{Outcome, catalog, sql};
use crate::sink::watch::{ALTER_WAIT, Blocked, Effect, Sighting, Traits, lock_wait};
use crate::sink::{Target, guarded};

/// The most bytes that `write` adds to a statement.
pub const FRAME_BYTES: usize = 4096;
const LOCK_TIMEOUT: u16 = 1205;
const HOLDERS: &str = "SELECT trx_mysql_thread_id, trx_started FROM information_schema.INNODB_TRX; SHOW PROCESSLIST";
/// An ALTER that copies the table needs its lock once more at the end, where giving way loses much work.
const LAST_ALTER_WAIT: u64 = 10;

const START_TRACE: &str = "SET optimizer_trace = 'enabled=on', optimizer_trace_offset = 0; ";
const READ_TRACE: &str = "; SET optimizer_trace = 'enabled=off'; \
    SELECT COUNT(*) = 1 AND SUM(INSUFFICIENT_PRIVILEGES) = 0 FROM information_schema.OPTIMIZER_TRACE";
const COUNT_TRIGGERS: &str = "; SHOW SESSION STATUS LIKE 'Executed_triggers'";

/// For the start of a session. MariaDB passes over the comment.
pub fn settings(lease_seconds: u64) -> String {
    format!(
        "{} /*!50700 , optimizer_trace_limit = 2, optimizer_trace_max_mem_size = 0, \
         optimizer_trace_features = 'greedy_search=off,range_optimizer=off' */",
        wait_for_locks(lock_wait(lease_seconds))
    )
}

fn wait_for_locks(seconds: u64) -> String {
    format!("SET lock_wait_timeout = {seconds}, innodb_lock_wait_timeout = {seconds}")
}

/// Takes the lock that an ALTER needs, and changes nothing.
fn take_whole_table(target: &Target) -> String {
    format!("ALTER TABLE {} ENABLE KEYS", sql::table(&target.table.name))
}

/// From the answer to SHOW CREATE TABLE.
fn stamp(shown: &RowBatch) -> String {
    static COUNTER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" AUTO_INCREMENT=[0-9]+").expect("the pattern is valid"));
    shown.rows().next().map(|row| COUNTER.replace(&row.text(1), "").into_owned()).unwrap_or_default()
}

/// The columns whose types round or respell a value with no warning.
fn rounding_columns(stamp: &str) -> Vec<String> {
    static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^  `(.*?)` ((?:float|double)\([0-9,]+\)|uuid|inet[46])").expect("the pattern is valid")
    });
    COLUMN.captures_iter(stamp).map(|column| format!("the type {} of column {}", &column[2], &column[1])).collect()
}

pub struct Written {
    pub outcome: Outcome,
    /// As SHOW WARNINGS lists them.
    pub warnings: RowBatch,
    is_traced: bool,
}

impl Written {
    /// Deprecations, advice on statement-based logging, and the trace's failure to print an emoji.
    pub fn is_harmless(&self, warning: Row<'_>) -> bool {
        matches!((warning.parse(1), self.is_traced), (Some(1287 | 1592 | 1681), _) | (Some(1300), true))
    }
}

impl Session {
    /// Describes a table, and notes how it was seen. `target` is its name in the spec.
    pub(super) async fn sight(&mut self, target: &str, name: TableName) -> Result<Option<TableDefinition>> {
        let stamp = match self.connection.query(format!("SHOW CREATE TABLE {}", sql::table(&name))).await {
            Ok(shown) => stamp(&shown),
            // The catalog says whether it is missing.
            Err(problem) if matches!(problem.reason, Reason::TableNotFound | Reason::MissingPrivilege) => String::new(),
            Err(problem) => return Err(problem),
        };
        let table = catalog::describe(&mut self.connection, &[name]).await?.pop();
        let traits = Traits { meddlers: rounding_columns(&stamp), ..Traits::default() };
        self.guard.watch.saw(target, table.clone().map(|table| Sighting { stamp, table, traits }));
        Ok(table)
    }

    /// Runs one statement that changes a target's rows. With a `file` it is a `LOAD DATA`, which leaves no trace of
    /// the triggers that it runs.
    pub(super) async fn write(
        &mut self,
        target: &Target,
        effect: Effect,
        statement: &[u8],
        file: &[u8],
    ) -> Result<Written> {
        let sighting = guarded::sighting(self, target).await?;
        let duties = self.guard.begin_write(target, sighting, effect);
        let table = sql::table(&target.table.name);
        let mut head = String::new();
        if duties.reads_stamp {
            head = format!("SELECT 1 FROM {table} LIMIT 0 FOR UPDATE; SHOW CREATE TABLE {table}; ");
        }
        if duties.expects_rows {
            head = format!("{head}SELECT 1 FROM {table} LIMIT 1; ");
        }
        // No trigger can keep a row from a delete, or write to the table that it is on.
        let seeks_triggers = effect != Effect::Removes && file.is_empty();
        let (start, end) = match (self.connection.flavor().mariadb, seeks_triggers) {
            (true, _) => ("", COUNT_TRIGGERS),
            (false, true) => (START_TRACE, READ_TRACE),
            (false, false) => ("", ""),
        };
        let script = [head.as_bytes(), start.as_bytes(), statement, b"; SHOW WARNINGS", end.as_bytes()].concat();
        let results = self.connection.results(&script, file).await;
        let mut results = results.map_err(|problem| self.blame_lock(target, problem, statement, file))?.into_iter();
        let mut next = || {
            results.next().ok_or_else(|| {
                Reason::UnsupportedServer.because("the sink left a statement unanswered. Connect to it with no proxy")
            })
        };
        if duties.reads_stamp {
            let (_, shown) = next().and_then(|_| next())?;
            let is_empty = duties.expects_rows && next()?.1.is_empty();
            guarded::confirm(self, target, &duties, &stamp(&shown), is_empty).await?;
        }
        let (outcome, warnings) = next()?;
        if !end.is_empty() {
            let (_, answer) = next()?;
            self.guard.is_meddled |= self.have_triggers_run(&answer) && seeks_triggers;
        }
        Ok(Written { outcome, warnings, is_traced: !start.is_empty() })
    }

    /// An answer that is not understood counts as yes.
    fn have_triggers_run(&mut self, answer: &RowBatch) -> bool {
        let Some(row) = answer.rows().next() else { return true };
        if !self.connection.flavor().mariadb {
            return row.get(0) != Some(b"1");
        }
        row.parse(1).is_none_or(|count| std::mem::replace(&mut self.triggers_run, count) != count)
    }

    /// For a query of a target.
    pub(super) async fn read(&mut self, target: &Target, query: impl AsRef<[u8]> + Send) -> Result<RowBatch> {
        let rows = self.connection.read(query.as_ref()).await;
        rows.map_err(|problem| self.blame_lock(target, problem, query.as_ref(), &[]))
    }

    /// Runs an ALTER, for whose lock it tries for a lease.
    pub(super) async fn alter_table(&mut self, target: &Target, statement: &str) -> Result<()> {
        let (deadline, probe) = (Instant::now() + Duration::from_secs(self.patience), take_whole_table(target));
        let (first, last) = (wait_for_locks(ALTER_WAIT.as_secs()), wait_for_locks(LAST_ALTER_WAIT));
        self.guard.forget(target);
        loop {
            let outcome = self.connection.execute(format!("{first}; {probe}; {last}; {statement}")).await.map(drop);
            let is_locked = outcome.is_err() && self.connection.last_error() == Some(LOCK_TIMEOUT);
            if is_locked && Instant::now() + ALTER_WAIT < deadline {
                tokio::time::sleep(ALTER_WAIT).await;
                continue;
            }
            let outcome = outcome.map_err(|problem| self.blame_lock(target, problem, probe.as_bytes(), &[]));
            let restored = self.connection.execute(wait_for_locks(lock_wait(self.patience))).await;
            return outcome.and(restored.map(drop));
        }
    }

    fn blame_lock(&self, target: &Target, problem: Problem, statement: &[u8], file: &[u8]) -> Problem {
        if self.connection.last_error() != Some(LOCK_TIMEOUT) {
            return problem;
        }
        self.guard.watch.block(target, Blocked { statement: statement.into(), input: file.into() }, HOLDERS)
    }

    pub(super) async fn probe(&mut self, Blocked { statement, input }: &Blocked) -> Result<bool> {
        self.connection.execute(format!("{}; {}", wait_for_locks(1), self.syntax.begin)).await?;
        let has_failed = self.connection.results(statement, input).await.is_err();
        let is_blocked = has_failed && self.connection.last_error() == Some(LOCK_TIMEOUT);
        self.connection.execute(self.syntax.rollback).await.map(|_| is_blocked)
    }

    /// The triggers that can change a row, as far as the user may see them.
    pub(super) async fn trigger_names(&mut self, table: &TableName) -> Result<Vec<String>> {
        let query = format!(
            "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} \
             AND EVENT_OBJECT_TABLE = {} AND ACTION_TIMING = 'BEFORE' AND EVENT_MANIPULATION <> 'DELETE' ORDER BY 1",
            sql::text(&table.database),
            sql::text(&table.table)
        );
        Ok(self.connection.query(query).await?.rows().map(|row| format!("trigger {}", row.text(0))).collect())
    }
}
