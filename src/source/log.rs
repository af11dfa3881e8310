//! A source's change log, as the engine sees it. The reader knows nothing of which tables are synced.

use std::time::SystemTime;

use async_trait::async_trait;
use tokio::sync::watch;

pub use crate::model::{ChangeKind, Origin};
use crate::model::{
    Commit, Damage, Description, Position, Problem, Result, RowBatch, TableDefinition, TableName, TransactionId,
};

#[async_trait]
pub trait ChangeLog: Send {
    /// Waits for the next entry. Fails, rather than waits for ever, when the server falls silent.
    async fn next(&mut self) -> Result<LogEntry>;

    /// Gives it the checkpoints as they are committed, so that the server can let go of the log before them.
    fn take_receipts(&mut self, _receipts: watch::Receiver<Position>) {}
}

pub enum LogEntry {
    Chunk(TransactionChunk),
    /// Between transactions: the log went on to a new file, so the older ones may soon be purged. For file positions
    /// it carries the place reached, and comes again after each event that belongs to no transaction.
    Rotated(Option<Position>),
    /// Between transactions: the log has nothing else up to here.
    Reached(Position),
}

/// A transaction or, where it is large, about a megabyte of it. Every transaction appears, even with no items.
pub struct TransactionChunk {
    /// In an unfinished chunk it serves [`Position::contains`] only.
    pub transaction_id: TransactionId,
    pub time: SystemTime,
    pub items: Vec<Item>,
    /// The memory that the items take.
    pub size: usize,
    /// False if more chunks of this transaction follow.
    pub finished: bool,
    pub outcome: Outcome,
}

/// The same in every chunk of a transaction. The string names a two-phase transaction, in at most 300 ASCII letters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Commit,
    /// The items take effect with a later `CommitPrepared`, or never.
    Prepare(String),
    CommitPrepared(String),
    RollbackPrepared(String),
}

pub enum Item {
    Rows(Box<dyn RowEvent>),
    Truncated(TableName),
    /// Comes before a table's first rows, and again whenever it may have been altered.
    Described(Description),
    /// The table was created, unless it existed: `IF NOT EXISTS` is logged either way. It changes no table that is
    /// already synced.
    Created(TableName),
    /// What a table that is about to be `Created` is modelled on.
    Modelled(TableName, Box<dyn CreateEvent>),
    /// In one statement, the table has left its name to another. The items that follow have both as `Redefined`.
    Swapped {
        table: TableName,
        by: TableName,
    },
    /// A partition was dropped, emptied or rewritten, so rows have changed with no event. The columns are the same.
    Repartitioned(TableName, Damage),
    /// The table may have gained an index.
    Indexed(TableName),
    /// The named index was dropped or renamed. That matters only if it identified the rows.
    IndexDropped(TableName, String),
    /// What an `ALTER TABLE` did to the names of columns, whether or not it can be followed. It comes before the
    /// statement's other items, which say what became of the rows.
    ColumnsChanged(TableName, Vec<ColumnChange>),
    /// The table may have gained or lost a foreign key. It comes before the statement's other items.
    ForeignKeysChanged(TableName),
    /// The table was altered. Where that cannot be followed, it counts as `Redefined`.
    Altered(TableName, Box<dyn AlterEvent>),
    /// These tables were replaced, dropped, renamed or altered in a way that can matter to their rows. The rows may
    /// differ even where the definition is the same as before. The text completes "it is copied again, since".
    Redefined(Scope, &'static str),
    /// Rows of these tables may have changed in a way that the log does not show.
    Unreadable(Scope, Problem),
    /// A write was logged as a statement. Through a trigger, view or function it may have changed any of these tables.
    Unlogged(Scope),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Added(String),
    /// The two names are the same unless it was renamed.
    Changed {
        from: String,
        to: String,
    },
    Dropped(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Table(TableName),
    Database(String),
    Everything,
}

impl Scope {
    pub fn includes(&self, name: &TableName) -> bool {
        match self {
            Self::Table(table) => table == name,
            Self::Database(database) => *database == name.database,
            Self::Everything => true,
        }
    }
}

/// Changed rows of one table, not yet decoded: only the engine knows the definition as of this position.
pub trait RowEvent: Send + Sync {
    fn table(&self) -> &TableName;

    fn kind(&self) -> ChangeKind;

    /// Whether foreign keys acted on this change, and the log lacks the rows that they changed.
    fn hides_cascades(&self) -> bool {
        false
    }

    /// Appends rows in canonical form. Where the table has a lineage, a row before a change has only the old values that
    /// are logged, and a row after it may lack the unchanged ones. Fails with `SchemaChanged` if the event does not fit the
    /// definition, and with `UnsupportedEvent` if it lacks values; `out` is then unusable.
    fn decode(&self, definition: &TableDefinition, out: &mut RowBatch) -> Result<()>;

    /// As `decode`, but a column that is not `wanted` may come back as NULL, whatever is wrong with its values.
    fn decode_wanted(&self, definition: &TableDefinition, _wanted: &[bool], out: &mut RowBatch) -> Result<()> {
        self.decode(definition, out)
    }

    /// The rows' commit, if they have a value that the definition does not know, such as a new label.
    fn outdates(&self, _definition: &TableDefinition) -> Option<Commit> {
        None
    }
}

pub trait CreateEvent: Send + Sync {
    /// Whether the new table is known to have these columns and this primary key.
    fn is_like(&self, table: &TableDefinition) -> bool;
}

pub trait AlterEvent: Send + Sync {
    /// The table after the change, given the table before. `None` unless every part of the change is understood, and
    /// no row was added or removed.
    fn apply(&self, before: &TableDefinition) -> Option<Altered>;
}

#[derive(Clone)]
pub struct Altered {
    pub definition: TableDefinition,
    /// Per column, what the rows that existed have in it.
    pub origins: Vec<Origin>,
}
