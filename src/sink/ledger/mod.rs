//! The ledger: all that a sync must remember, in `_tablesync_*` tables beside the targets.
//!
//! Progress commits in the same transaction as the rows that it describes, and each such transaction first proves
//! under a row lock that its writer has not been replaced: the stream by its epoch, a reader by its claim.
//! Locks are taken in the order source, splits, table. Structured values are JSON.

mod commits;
mod prepared;
mod progress;
mod records;
mod schema;
mod sources;
mod splits;
mod tables;
mod unlogged;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

pub use self::prepared::PreparedEvent;
pub use self::progress::TableProgress;
pub use self::records::{Migration, Setup, Stage, TableRecord, Trail};
pub use self::sources::{Lease, SourceRecord};
pub use self::splits::{Claim, ClaimRequest, Claimed, OpenClaim, Portion, Task};
pub use self::tables::Claimant;
pub use self::unlogged::{MendRequest, Standing};
use super::{Sink, SinkSession};
use crate::model::{Reason, Result, Row, RowBatch, TableName};

/// A sync is known by namespace and name, so re-creating the resource resumes it.
#[derive(Clone, Debug)]
pub struct SourceKey {
    pub namespace: String,
    pub sync: String,
    pub source: String,
}

/// One connection to the sink, on behalf of one source.
pub struct Ledger {
    session: Box<dyn SinkSession>,
    key: SourceKey,
    id: i64,
    /// Set for the stream worker; every transaction that locks the source then checks it.
    lease: Option<Lease>,
    /// As `exists` last found it. Only a stream worker upgrades a ledger, so others may meet an older one.
    format: u32,
}

impl Ledger {
    pub async fn connect(sink: &dyn Sink, key: &SourceKey, lease: Option<Lease>) -> Result<Self> {
        let id = id_of(&[&key.namespace, &key.sync, &key.source]);
        Ok(Self { session: sink.connect().await?, key: key.clone(), id, lease, format: schema::FORMAT })
    }

    /// For the rows, in the ledger's own transaction.
    pub fn sink(&mut self) -> &mut dyn SinkSession {
        self.session.as_mut()
    }

    pub fn table_id(&self, name: &TableName) -> i64 {
        id_of(&[&self.id.to_string(), &name.database, &name.table])
    }

    pub async fn begin(&mut self) -> Result<()> {
        let begin = self.session.syntax().begin.clone();
        self.execute(&begin).await.map(drop)
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.execute(self.session.syntax().commit).await.map(drop)
    }

    pub async fn rollback(&mut self) -> Result<()> {
        self.execute(self.session.syntax().rollback).await.map(drop)
    }

    /// Keeps an open transaction from being ended as idle.
    pub async fn keep_alive(&mut self) -> Result<()> {
        self.query("SELECT 1").await.map(drop)
    }

    /// Runs the last statements of a transaction and commits it, in one round trip.
    async fn commit_with(&mut self, sql: &str) -> Result<()> {
        self.execute(&format!("{sql}; {}", self.session.syntax().commit)).await.map(drop)
    }

    async fn query(&mut self, sql: &str) -> Result<RowBatch> {
        self.session.query(sql).await.map_err(of_ledger)
    }

    async fn execute(&mut self, sql: &str) -> Result<u64> {
        self.session.execute(sql).await.map_err(of_ledger)
    }

    fn now(&self) -> &'static str {
        self.session.syntax().now
    }

    fn text(&self, text: &str) -> String {
        (self.session.syntax().text)(text)
    }

    /// `None` becomes NULL.
    fn json(&self, value: &impl Serialize) -> String {
        match serde_json::to_string(value).expect("the ledger's types have string keys only") {
            json if json == "null" => "NULL".into(),
            json => self.text(&json),
        }
    }
}

/// A failure on the ledger's own tables is no fault of the table that was being worked on.
fn of_ledger(problem: crate::model::Problem) -> crate::model::Problem {
    match problem.severity() {
        crate::model::Severity::Table => Reason::SinkMisconfigured.because(problem.about("the ledger").message),
        _ => problem,
    }
}

/// NULL reads as JSON's `null`.
fn from_json<T: DeserializeOwned>(row: Row<'_>, column: usize) -> Result<T> {
    serde_json::from_slice(row.get(column).unwrap_or(b"null")).map_err(damaged)
}

/// NULL, as from an outer join, reads as 0.
fn integer<T: std::str::FromStr + Default>(row: Row<'_>, column: usize) -> Result<T> {
    row.try_parse(column).map(Option::unwrap_or_default).map_err(|_| damaged("a number is out of range"))
}

fn damaged(cause: impl std::fmt::Display) -> crate::model::Problem {
    Reason::LedgerUnreadable
        .because(format!("a record in the ledger is damaged ({cause}). Restore the sink, or run tablesync forget"))
}

/// Ids come from names, so that any worker knows them without asking.
fn id_of(parts: &[&str]) -> i64 {
    let digest = Sha256::digest(parts.join("\0"));
    digest[..8].iter().fold(0, |id: i64, byte| id << 8 | i64::from(*byte)) & i64::MAX
}

pub fn random_id() -> i64 {
    fastrand::i64(1..)
}
