//! Sends the statements on targets: with the proof that the table is as it was seen, and with no long wait for a lock.

use std::fmt::Write;
use std::time::{Duration, Instant};

use super::types::Type;
use super::{COPY_MARK, Session, catalog, widening};
use crate::model::{Cause, Problem, Reason, Result, RowBatch, Severity, TableDefinition, TargetName};
use crate::network::unanswered_statement;
use crate::postgres::catalog::money_scale;
use crate::postgres::values::PRINTED_MONEY_SCALE;
use crate::postgres::{LOCK_TIMEOUT, sql};
use crate::sink::Target;
use crate::sink::pipeline::{Refusal, Reply, Statement};
use crate::sink::watch::{ALTER_WAIT, Blocked, Sighting, lock_wait};

/// A longer statement is not kept to probe with.
const LONGEST_PROBE: usize = 4 << 20;
const CHECK_DEFERRED: &str = "; SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED";

/// The session's own path has only the sink's schema, so that it never finds another's ledger. A target's triggers
/// expect the path that the user's other sessions have, and its types need the operators of their extensions.
const FIND_PATH: &str = "SELECT concat_ws(', ', current_setting('search_path'), \
    (SELECT NULLIF(reset_val, '') FROM pg_settings WHERE name = 'search_path'), 'public', \
    (SELECT string_agg(DISTINCT extnamespace::regnamespace::text, ', ') FROM pg_extension \
    WHERE extnamespace <> 'pg_catalog'::regnamespace))";

/// Takes the lock that any write takes, which keeps the table's definition as it is.
fn lock_rows(target: &Target) -> String {
    format!("LOCK TABLE {} IN ROW EXCLUSIVE MODE", sql::table(&target.table.name))
}

#[derive(Default)]
pub struct Preparations {
    search_path: Option<String>,
    has_stamp_query: bool,
    prints_money_alike: bool,
}

impl Session {
    /// Notes how a table was seen. `target` is its name in the spec.
    pub(super) async fn sight(
        &mut self,
        target: &TargetName,
        sighting: Result<Option<Sighting>>,
    ) -> Result<Option<TableDefinition>> {
        let table = sighting.as_ref().ok().and_then(|it| Some(it.as_ref()?.table.clone()));
        // Its extension may be newer than the path.
        if table.iter().flat_map(|table| &table.columns).any(|it| matches!(Type::of(&it.kind), Type::Other(_))) {
            self.preparations.search_path = None;
        }
        let sighting = sighting?;
        if let Some(problem) = table.as_ref().and_then(|table| widening::refuse_money(&table.columns))
            && self.rescales_money().await?
        {
            return Err(problem);
        }
        self.guard.watch.saw(target, sighting);
        Ok(table)
    }

    /// A yes is not kept, since the user is told to change that.
    pub(super) async fn rescales_money(&mut self) -> Result<bool> {
        if !self.preparations.prints_money_alike {
            self.preparations.prints_money_alike = money_scale(&mut self.connection).await? == PRINTED_MONEY_SCALE;
        }
        Ok(!self.preparations.prints_money_alike)
    }

    /// One statement with no rows, which sets what statements on targets need until the transaction ends.
    async fn settings(&mut self, wait: Duration) -> Result<String> {
        let Preparations { search_path, has_stamp_query, .. } = &mut self.preparations;
        if search_path.is_none() {
            let stamp = catalog::stamp();
            let prepare =
                format!("PREPARE tablesync_stamp (regclass) AS SELECT {stamp} FROM pg_class c WHERE c.oid = $1");
            let query = if *has_stamp_query { FIND_PATH.into() } else { format!("{prepare}; {FIND_PATH}") };
            (*search_path, *has_stamp_query) = (self.connection.value(query).await?, true);
        }
        Ok(format!(
            "SELECT WHERE set_config('lock_timeout', '{}', true) || set_config('search_path', {}, true) = ''; ",
            wait.as_millis(),
            sql::text(search_path.as_deref().unwrap_or_default())
        ))
    }

    pub(super) async fn usual_settings(&mut self) -> Result<String> {
        self.settings(Duration::from_secs(lock_wait(self.lease_seconds))).await
    }

    pub(super) async fn send_script(&mut self, statements: &[Statement<'_>]) -> (Vec<Reply>, Option<Refusal>) {
        let mut script = match self.usual_settings().await {
            Ok(settings) => settings,
            Err(problem) => return (Vec::new(), Some(Refusal(None, problem))),
        };
        let input = statements.iter().map(|it| &it.input[..]).find(|input| !input.is_empty()).unwrap_or_default();
        if !input.is_empty() {
            script = format!("{COPY_MARK}{} s */ {script}", self.lease_seconds + (input.len() >> 20) as u64);
        }
        for statement in statements {
            let table = sql::table(&statement.target.table.name);
            let name = sql::text(&table);
            if statement.reads_stamp {
                write!(script, "{}; EXECUTE tablesync_stamp ({name}); ", lock_rows(statement.target)).ok();
            }
            // The size spares a search past dead rows. But a write that was undone gives an emptied table a size again.
            let has_open_writes = statement.reads_stamp && self.guard.watch.begin_writes(statement.target);
            if statement.expects_rows {
                let may_be_empty =
                    if has_open_writes { "TRUE".into() } else { format!("pg_relation_size({name}) = 0") };
                write!(script, "SELECT 1 WHERE {may_be_empty} AND NOT EXISTS (SELECT FROM {table}); ").ok();
            }
            let tail = if self.guard.checks_early(statement.target) { CHECK_DEFERRED } else { "" };
            script.reserve(statement.text.len() + 128);
            script.extend([&*String::from_utf8_lossy(&statement.text), tail, ";"]);
        }
        let (results, outcome) = self.connection.script(&script, input).await;
        let mut results = results.into_iter();
        // The server parses all of a script before it runs the settings, which come first.
        let has_begun = results.next().is_some();
        let replies: Vec<_> = statements.iter().map_while(|it| self.read_reply(it, &mut results)).collect();
        let refusal = match (statements.get(replies.len()).filter(|_| has_begun), outcome) {
            (_, Ok(())) if replies.len() == statements.len() => None,
            (_, Ok(())) => Some(Refusal(None, unanswered_statement(self.connection.server()))),
            (None, Err(problem)) => Some(Refusal(None, problem)),
            (Some(failed), Err(problem)) => {
                let text = if failed.text.len() <= LONGEST_PROBE { &failed.text[..] } else { &[] };
                let probe = format!("{}; {}", lock_rows(failed.target), String::from_utf8_lossy(text));
                Some(Refusal(Some(replies.len()), self.explain(failed.target, problem, &probe, &failed.input)))
            }
        };
        (replies, refusal)
    }

    /// `None` if the results end before the statement's do.
    fn read_reply(
        &self,
        statement: &Statement<'_>,
        results: &mut impl Iterator<Item = (RowBatch, u64)>,
    ) -> Option<Reply> {
        let mut reply = Reply::default();
        if statement.reads_stamp {
            reply.stamp = results.nth(1)?.0.rows().next().map(|row| row.text(0)).unwrap_or_default();
        }
        reply.is_empty = statement.expects_rows && !results.next()?.0.is_empty();
        reply.matched = results.next()?.1;
        if self.guard.checks_early(statement.target) {
            results.nth(1)?;
        }
        Some(reply)
    }

    /// Right before a commit, so that deferred triggers see whole transactions. If one fails or writes to its target,
    /// nothing tells which table is at fault. So the writes are made again, each with its own checks.
    pub(super) async fn run_deferred(&mut self) -> Result<()> {
        let tables: Vec<_> = self.guard.deferring().into_iter().map(|name| sql::text(&sql::table(name))).collect();
        if tables.is_empty() {
            return Ok(());
        }
        let writes = format!(
            "SELECT sum(pg_stat_get_xact_tuples_inserted(id) + pg_stat_get_xact_tuples_updated(id) \
             + pg_stat_get_xact_tuples_deleted(id)) FROM pg_class c, unnest({}) id \
             WHERE c.oid = ANY (ARRAY[{}]::regclass[]) AND current_setting('track_counts')::bool",
            catalog::TREE,
            tables.join(", ")
        );
        let results = self.connection.results(format!("{writes}; SET CONSTRAINTS ALL IMMEDIATE; {writes}")).await;
        match results.as_deref() {
            Ok([(before, _), _, (after, _)]) if before == after && before.row(0).get(0).is_some() => return Ok(()),
            Err(problem) if problem.severity() != Severity::Table && problem.cause != Cause::Duplicate => {
                return Err(problem.clone());
            }
            _ => {}
        }
        self.guard.check_early();
        Err(Reason::Contention.because("a target has a deferred trigger or constraint; writing again with checks"))
    }

    /// For a query of a target.
    pub(super) async fn read(&mut self, target: &Target, query: String) -> Result<RowBatch> {
        let settings = self.usual_settings().await?;
        let rows = self.connection.query(settings + &query).await;
        let probe = format!("LOCK TABLE {} IN ACCESS SHARE MODE", sql::table(&target.table.name));
        rows.map_err(|problem| self.explain(target, problem, &probe, &[]))
    }

    /// Runs DDL in one transaction, and tries for its lock for a lease. `clear_way` comes before each attempt.
    pub(super) async fn alter_table(&mut self, target: &Target, clear_way: &str, statements: &str) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(self.lease_seconds);
        loop {
            self.attempt(clear_way.into()).await?;
            let settings = self.settings(ALTER_WAIT).await?;
            match self.connection.execute(settings + statements).await {
                Err(problem) if self.has_failed_with(LOCK_TIMEOUT) && Instant::now() + ALTER_WAIT >= deadline => {
                    return Err(self.explain(
                        target,
                        problem,
                        &format!("LOCK {}", sql::table(&target.table.name)),
                        &[],
                    ));
                }
                Err(_) if self.has_failed_with(LOCK_TIMEOUT) => tokio::time::sleep(ALTER_WAIT).await,
                outcome => return outcome.map(drop),
            }
        }
    }

    fn has_failed_with(&self, code: &str) -> bool {
        self.connection.last_error().is_some_and(|error| error.code == code)
    }

    /// Waiting longer or trying again would not help with these, so they hold the table.
    fn explain(&self, target: &Target, problem: Problem, probe: &str, input: &[u8]) -> Problem {
        match self.connection.last_error() {
            Some(error) if error.code == LOCK_TIMEOUT => {
                let table = sql::text(&sql::table(&target.table.name));
                let holders = format!("SELECT pid, mode FROM pg_locks WHERE relation = {table}::regclass");
                self.guard.watch.block(target, Blocked { statement: probe.into(), input: input.into() }, &holders)
            }
            Some(error) if problem.cause == Cause::Duplicate => Reason::ValueRejected.because(format!(
                "a write to target {} gives a duplicate in the unique index {} of table {}. Make that a plain index, \
                 or change the row in the source",
                target.layout.share.target,
                error.constraint.as_deref().unwrap_or("?"),
                error.table.as_deref().unwrap_or("?")
            )).with_cause(Cause::Duplicate),
            _ => problem,
        }
    }

    pub(super) async fn probe(&mut self, Blocked { statement, input }: &Blocked) -> Result<bool> {
        let (settings, statement) = (self.settings(ALTER_WAIT / 10).await?, String::from_utf8_lossy(statement));
        self.connection.execute(format!("BEGIN; {settings}")).await?;
        let (_, outcome) = self.connection.script(&statement, input).await;
        let is_blocked = outcome.is_err() && self.has_failed_with(LOCK_TIMEOUT);
        self.connection.execute("ROLLBACK").await.map(|_| is_blocked)
    }
}
