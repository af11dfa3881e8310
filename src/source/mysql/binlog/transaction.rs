//! Gathers the events of one transaction into chunks of bounded size.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::dialect::Dialect;
use super::event::{Event, Statement};
use super::gtids::Start;
use super::rows::{RowImages, Rows};
use super::statement::{Classifier, Meaning};
use super::table_map::TableMap;
use crate::model::{FilePosition, Reason, TableName, TransactionId, same_name};
use crate::mysql::tokens::{Syntax, Tokens};
use crate::source::{Item, Outcome, Scope, TransactionChunk};

const PIECE_SIZE: usize = 1 << 20;
/// A generous guess at the memory of a savepoint, or of an item that holds no rows.
const SMALL_SIZE: usize = 512;

enum Pending {
    Rows(Rows),
    Savepoint(String),
    Other(Item),
}

pub struct Transaction {
    id: TransactionId,
    time: SystemTime,
    dialect: Dialect,
    /// It lasts until a commit. Otherwise it ends with its first statement.
    has_begun: bool,
    outcome: Outcome,
    /// An XA transaction turned out to commit with no prepare phase.
    one_phase: bool,
    /// Of the current statement.
    maps: Vec<Arc<TableMap>>,
    pending: Vec<Pending>,
    size: usize,
    /// The tables with rows in earlier chunks; `None` before the first chunk.
    handed_out: Option<BTreeSet<TableName>>,
}

impl Transaction {
    pub fn new(start: Start, dialect: Dialect) -> Self {
        Self {
            id: start.transaction_id,
            time: start.time,
            dialect,
            has_begun: start.begins,
            outcome: start.prepares.map_or(Outcome::Commit, Outcome::Prepare),
            one_phase: false,
            maps: Vec::new(),
            pending: Vec::new(),
            size: 0,
            handed_out: None,
        }
    }

    /// Says whether the event ends the transaction, or else what is wrong with the log.
    pub fn take(&mut self, event: Event, classifier: &Classifier) -> Result<bool, &'static str> {
        match event {
            Event::TableMap(map) => {
                self.maps.retain(|known| known.id != map.id);
                self.maps.push(map);
            }
            Event::Rows(images) => self.take_rows(images)?,
            Event::Statement(statement) => return Ok(self.take_statement(&statement, classifier)),
            Event::Commit => return Ok(true),
            Event::Prepare { one_phase } => {
                self.one_phase = one_phase;
                return Ok(true);
            }
            Event::Incident => return Ok(self.lose_all("the server noted that changes are missing from its binlog")),
            Event::Unknown(kind) => {
                return Ok(self.lose_all(&format!("the binlog has an event of unknown type {kind}")));
            }
            Event::Heartbeat | Event::Note => {}
            Event::Start(_)
            | Event::Rotate { .. }
            | Event::FormatDescription
            | Event::Earlier(_)
            | Event::Payload(_) => {
                return Err("a transaction with no end");
            }
        }
        Ok(false)
    }

    fn take_rows(&mut self, images: RowImages) -> Result<(), &'static str> {
        let ends_statement = images.ends_statement;
        if !images.is_empty() {
            let map = self.maps.iter().find(|map| map.id == images.table_id).ok_or("rows of no known table")?.clone();
            self.push(Pending::Rows(Rows { map, images, dialect: self.dialect, rolled_back: false }));
        }
        if ends_statement {
            self.maps.clear();
        }
        Ok(())
    }

    fn take_statement(&mut self, statement: &Statement, classifier: &Classifier) -> bool {
        match classifier.classify(statement) {
            Meaning::Begin(prepares) => {
                self.has_begun = true;
                if let Some(name) = prepares {
                    self.outcome = Outcome::Prepare(name);
                }
            }
            Meaning::End(outcome) => {
                // MariaDB may end a one-phase XA transaction this way, too.
                self.one_phase = outcome == Outcome::Commit;
                if outcome != Outcome::Commit {
                    self.outcome = outcome;
                }
                return true;
            }
            Meaning::Rollback => {
                self.roll_back(None);
                self.one_phase = true;
                return true;
            }
            Meaning::Savepoint(name) => self.push(Pending::Savepoint(name)),
            Meaning::RollbackTo(name) => self.roll_back(Some(&name)),
            Meaning::Effects(items) => {
                let unlogged = side_effects(statement, &items, classifier).into_iter().map(Item::Unlogged);
                unlogged.chain(items).for_each(|item| self.push(Pending::Other(item)));
            }
        }
        !self.has_begun
    }

    /// Servers log undone rows only where they could not undo everything, such as a write to a MyISAM table.
    fn roll_back(&mut self, savepoint: Option<&str>) {
        for pending in self.pending.iter_mut().rev() {
            match pending {
                Pending::Savepoint(name) if savepoint.is_some_and(|wanted| same_name(name, wanted)) => return,
                Pending::Rows(rows) => rows.rolled_back = true,
                Pending::Savepoint(_) | Pending::Other(_) => {}
            }
        }
        for table in self.handed_out.as_mut().map(std::mem::take).unwrap_or_default() {
            let problem = Reason::UnsupportedEvent.because(
                "a large transaction was logged and then partly rolled back, so the table needs a new copy. Keep \
                 MyISAM and temporary tables out of transactions that roll back",
            );
            self.push(Pending::Other(Item::Unreadable(Scope::Table(table), problem)));
        }
    }

    fn lose_all(&mut self, cause: &str) -> bool {
        let problem = Reason::UnsupportedEvent.because(format!("{cause}, so the table needs a new copy"));
        self.push(Pending::Other(Item::Unreadable(Scope::Everything, problem)));
        !self.has_begun
    }

    fn push(&mut self, pending: Pending) {
        self.size += if let Pending::Rows(rows) = &pending { rows.size() } else { SMALL_SIZE };
        self.pending.push(pending);
    }

    /// What is ready to hand out, now that the log has reached `place`.
    pub fn chunks(&mut self, ends: bool, place: &FilePosition) -> [Option<TransactionChunk>; 2] {
        if !ends && self.size < PIECE_SIZE {
            return [None, None];
        }
        if let TransactionId::File { end, .. } = &mut self.id {
            *end = place.clone();
        }
        match &self.outcome {
            // Earlier chunks went out as prepared, so it ends as two transactions, of which only the second counts.
            Outcome::Prepare(name) if self.one_phase && self.handed_out.is_some() => {
                let outcome = Outcome::CommitPrepared(name.clone());
                [
                    Some(TransactionChunk { transaction_id: TransactionId::Unnamed, ..self.chunk(ends) }),
                    Some(TransactionChunk { outcome, ..self.chunk(ends) }),
                ]
            }
            Outcome::Prepare(_) if self.one_phase => {
                [Some(TransactionChunk { outcome: Outcome::Commit, ..self.chunk(ends) }), None]
            }
            _ => [Some(self.chunk(ends)), None],
        }
    }

    fn chunk(&mut self, finished: bool) -> TransactionChunk {
        let mut handed_out = (!finished).then(|| self.handed_out.get_or_insert_default());
        let items = self.pending.drain(..).filter_map(|pending| match pending {
            Pending::Rows(rows) => {
                if let Some(tables) = handed_out.as_mut().filter(|tables| !tables.contains(&rows.map.name)) {
                    tables.insert(rows.map.name.clone());
                }
                Some(Item::Rows(Box::new(rows)))
            }
            Pending::Savepoint(_) => None,
            Pending::Other(item) => Some(item),
        });
        let (items, size) = (items.collect(), std::mem::take(&mut self.size));
        TransactionChunk {
            transaction_id: self.id.clone(),
            time: self.time,
            items,
            size,
            finished,
            outcome: self.outcome.clone(),
        }
    }
}

/// Where a statement that was logged without its rows may have changed tables that it does not name. A user who may
/// only read cannot see triggers, so any table of a database that it opened is at risk.
fn side_effects(statement: &Statement, items: &[Item], classifier: &Classifier) -> Vec<Scope> {
    let selects = || {
        let syntax = Syntax { sql_mode: statement.sql_mode, mariadb: classifier.mariadb };
        Tokens::new(&String::from_utf8_lossy(&statement.text), syntax).any(|token| token.is(&["SELECT"]))
    };
    let writes = |item: &Item| match item {
        // The server's own tables can have no triggers, and clouds write their heartbeats there as statements.
        Item::Unreadable(Scope::Table(table), _) => table.database != "mysql",
        Item::Redefined(Scope::Table(_), _) => selects(),
        _ => false,
    };
    if !items.iter().any(writes) {
        Vec::new()
    } else if statement.databases.is_empty() || statement.databases.iter().any(String::is_empty) {
        vec![Scope::Everything]
    } else {
        statement.databases.iter().cloned().map(Scope::Database).collect()
    }
}
