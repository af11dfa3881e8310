//! What the engine needs of a sink database, and the ledger that it keeps there.

mod alteration;
mod changeset;
pub mod charsets;
mod echo;
mod guarded;
mod keys;
pub mod ledger;
pub mod mysql;
mod pipeline;
mod policy;
pub mod postgres;
mod spelling;
mod watch;
mod writer;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::alteration::*;
pub use self::changeset::*;
pub use self::ledger::{SinkSession, Txn};
pub use self::policy::*;
pub use self::spelling::comparable;
pub use self::watch::{Blocked, LockState, Watch, probe_locks};
use crate::api::{SecretStore, SinkSpec};
use crate::model::{
    Checksum, ColumnType, Instance, Problem, Result, Row, RowBatch, Split, TableDefinition, TableName, TargetLayout,
    TargetName, Value,
};

pub fn open(spec: &SinkSpec, secrets: Arc<dyn SecretStore>) -> Arc<dyn Sink> {
    let policy = Policy::new(spec.unrepresentable);
    match spec.postgres {
        Some(_) => Arc::new(postgres::PostgresSink::new(spec, secrets, policy)),
        None => Arc::new(mysql::MySqlSink::new(spec.connection().clone(), secrets, policy)),
    }
}

#[async_trait]
pub trait Sink: Send + Sync {
    async fn connect(&self) -> Result<Box<dyn Backend>>;

    /// How long a silent worker keeps its claims, and the locks of its open transactions.
    fn lease_timeout(&self) -> Duration;

    fn policy(&self) -> &Policy;

    fn watch(&self) -> &Watch;

    /// A source's value as `Reads` gives it once it is stored. `None` if this kind of server cannot store it.
    fn read_back<'v>(&self, _kind: &ColumnType, value: &'v [u8]) -> Option<Cow<'v, [u8]>> {
        Some(Cow::Borrowed(value))
    }
}

/// One connection to a sink, at READ COMMITTED. The engine uses it through a [`SinkSession`].
pub trait Backend: Targets + Writer + Store {}
impl<T: Targets + Writer + Store> Backend for T {}

/// All that can be done to targets with no transaction.
pub trait Targets: Catalog + Indexes + Columns + Reads {}
impl<T: Catalog + Indexes + Columns + Reads> Targets for T {}

#[async_trait]
pub trait Writer: Send {
    /// Each step stays inside its share. It stores each value exactly or fails, and the transaction must then be
    /// rolled back.
    async fn write(&mut self, changeset: &Changeset<'_>) -> Result<Misses, Failure>;
}

/// The words in which the ledger's SQL differs between databases.
pub struct Syntax {
    /// Milliseconds since 1970, by the sink's clock.
    pub now: &'static str,
    /// Makes a string literal.
    pub text: fn(&str) -> String,
    /// The column type for text of any length.
    pub document: &'static str,
    /// Follows `CREATE TABLE (...)`, and makes text compare bytewise.
    pub table_options: &'static str,
}

/// Where the ledger is kept. Each `sql` is any number of statements, which take one round trip.
#[async_trait]
pub trait Store: Send {
    fn syntax(&self) -> &'static Syntax;

    /// Gives the rows of the last statement.
    async fn query(&mut self, sql: &str) -> Result<RowBatch>;

    /// Begins a transaction with these queries, and gives the rows of each. The server ends one that is idle for a lease.
    async fn begin(&mut self, queries: &[&str]) -> Result<Vec<RowBatch>>;

    /// Runs the last statements of the transaction, and commits it.
    async fn commit(&mut self, sql: &str) -> Result<()>;

    async fn rollback(&mut self) -> Result<()>;

    /// Closes the connection, which rolls back with no wait. All later calls fail.
    fn hang_up(&mut self);

    async fn has_table(&mut self, name: &str) -> Result<bool>;

    /// Creates the database or schema that holds the ledger, if it is missing.
    async fn ensure_database(&mut self) -> Result<()>;

    /// Waits for a named lock. Until `unlock` or the end of a transaction, the idle timeout is armed.
    async fn lock(&mut self, name: &str) -> Result<()>;

    async fn unlock(&mut self, name: &str) -> Result<()>;

    /// Ends the connection that has taken this name, and keeps the name for as long as this connection lives.
    async fn take_lock_from_holder(&mut self, name: &str) -> Result<()>;

    async fn is_lock_taken(&mut self, name: &str) -> Result<bool>;

    /// Tries the statement for a moment, and undoes it. Any other failure is for the table's next attempt to meet.
    async fn is_still_blocked(&mut self, blocked: &Blocked) -> Result<bool>;

    /// Ends the connections of frozen workers that hold locks where the server's own timeouts do not reach.
    async fn end_stalled(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A layout together with a table that is known to fit it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub layout: TargetLayout,
    pub table: TableDefinition,
}

/// The statements that make a target.
pub struct Creation {
    /// Where the target's schema is missing.
    pub schema: Option<String>,
    pub table: String,
    /// What [`Indexes::build_indexes`] will run.
    pub indexes: Vec<String>,
}

#[async_trait]
pub trait Catalog: Send {
    /// What is wrong with the server or with the user's grants. Writes nothing.
    async fn check_server(&mut self) -> Result<Vec<Problem>>;

    /// Whether the source that gave it would see this sink's tables.
    async fn is_instance(&mut self, instance: &Instance) -> Result<bool>;

    /// The name under which the server knows a target.
    fn stored_name(&self, target: &TargetName) -> TableName;

    /// For each table, its definition if it exists, or why it can be no target. Many take no longer than one.
    async fn describe_all(&mut self, tables: &[&TargetName]) -> Result<Vec<Result<Option<TableDefinition>>>>;

    async fn describe(&mut self, table: &TargetName) -> Result<Option<TableDefinition>> {
        self.describe_all(&[table]).await?.pop().unwrap_or(Ok(None))
    }

    /// Everything that keeps `table` from taking the layout's rows exactly, and advice.
    fn check_target(&self, layout: &TargetLayout, table: &TableDefinition) -> Vec<Problem>;

    /// Whether the table has the layout's key, or needs none.
    fn has_key(&self, target: &Target) -> bool {
        keys::has_key(target)
    }

    /// About so many `rows` will be copied into the target before anything needs its secondary indexes. Fails
    /// if the user may not create tables in its schema.
    async fn creation(&mut self, layout: &TargetLayout, rows: u64) -> Result<Creation>;

    /// Whether the target's source column tells apart any two values that differ in more than trailing spaces.
    fn has_exact_source_values(&self, target: &Target) -> bool;

    /// Whether the target's source column takes `value` for the same as this share's own.
    async fn is_same_source_value(&mut self, target: &Target, value: &str) -> Result<bool>;
}

/// The comment of a target that was created without its secondary indexes. No crash can part the two.
const INDEXES_PENDING: &str = "TableSync builds its indexes after the copy";

#[async_trait]
pub trait Indexes: Send {
    /// The stored names of the targets in these schemas that lack them.
    async fn unindexed(&mut self, schemas: &[&str]) -> Result<Vec<TableName>>;

    /// Outside a transaction, beside the stream, and safe to repeat. It returns at once if another worker is at it.
    /// Gives the reason for each index that cannot be built, and is left out.
    async fn build_indexes(&mut self, target: &Target) -> Result<Vec<Problem>>;
}

#[async_trait]
pub trait Columns: Send {
    /// They know the types that this layout names.
    async fn type_rules(&mut self, layout: &TargetLayout) -> Result<Arc<dyn TypeRules>>;

    /// All or nothing. The table need not fit the layout yet. Fails with `InvalidKey` if rows have the same new key.
    async fn alter(&mut self, target: &Target, alterations: &[Alteration]) -> Result<()>;

    /// In any share.
    async fn has_values(&mut self, target: &Target, column: &str) -> Result<bool>;
}

/// Keys of a share, in the target's order.
pub struct KeyPage {
    /// In the layout's key order, and in the form that the source would give them.
    pub keys: RowBatch,
    /// The same rows in the sink's own form.
    pub handles: RowBatch,
}

/// Every call stays inside the target's share. Values come in the form that the source would give them.
#[async_trait]
pub trait Reads: Send {
    async fn has_rows(&mut self, target: &Target) -> Result<bool>;

    /// `within` is the whole table unless `has_checksums` holds for it. `after` is a handle from the page before.
    async fn read_keys(
        &mut self,
        target: &Target,
        within: &Split,
        after: Option<&[Value]>,
        limit: u64,
    ) -> Result<KeyPage>;

    /// At most `limit` rows whose `columns` equal those of one of `rows`, as the target's columns compare. `rows` have
    /// all of the layout's columns, and no NULL in these. A column that is not `wanted` comes back as NULL.
    async fn read_matching(
        &mut self,
        target: &Target,
        columns: &[usize],
        rows: &[Row<'_>],
        wanted: &[bool],
        limit: usize,
    ) -> Result<RowBatch>;

    /// The rows that have the keys of `rows`.
    async fn read_rows(&mut self, target: &Target, rows: &[Row<'_>]) -> Result<RowBatch> {
        let (key, all) = (target.layout.key_columns(), vec![true; target.layout.columns.len()]);
        self.read_matching(target, &key, rows, &all, usize::MAX / 2).await
    }

    /// Sends all rows, in batches of bounded size.
    async fn scan(&mut self, target: &Target, out: tokio::sync::mpsc::Sender<RowBatch>) -> Result<()>;

    /// Whether a split on these columns means the same rows here as in the source, and is found by an index, and
    /// whether equal rows give equal checksums.
    fn has_checksums(&self, _target: &Target, _split_columns: &[String]) -> bool {
        false
    }

    async fn checksum(&mut self, _target: &Target, _split: &Split) -> Result<Option<Checksum>> {
        Ok(None)
    }
}

/// Joins those of the statements that are not empty.
fn script(statements: &[&str]) -> String {
    statements.iter().filter(|statement| !statement.is_empty()).copied().collect::<Vec<_>>().join("; ")
}
