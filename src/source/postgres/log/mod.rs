//! Reads a slot through `pgoutput`, which sends whole transactions in the order of their commits.

mod charset;
#[cfg(test)]
mod damage_tests;
mod feedback;
mod message;
mod rows;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use tokio::sync::watch;
use tokio::time::Instant;

use self::charset::Charset;
use self::feedback::Feedback;
use self::message::Message;
use self::rows::Rows;
use super::PostgresSource;
use crate::model::{Commit, Description, LoggedColumn, Position, Problem, Reason, Result, TransactionId, WalPosition};
use crate::network::unreachable;
use crate::postgres::wire::{Input, Wire};
use crate::postgres::{Connector, sql};
use crate::source::{ChangeLog, Item, LogEntry, Outcome, TransactionChunk};

const PIECE_BYTES: usize = 1 << 20;
/// While only other tables change, the checkpoint is saved this often, so that the slot can follow it.
const IDLE_SAVES: Duration = Duration::from_secs(5);

pub async fn connect(source: &PostgresSource, name: &str) -> Result<Wire> {
    source.connector.connect_wire(&[("application_name", name), ("wal_sender_timeout", "60s")]).await
}

pub async fn follow(
    source: &PostgresSource,
    mut wire: Wire,
    slot: &str,
    from: WalPosition,
) -> Result<Box<dyn ChangeLog>> {
    // This grammar knows no backslash escapes.
    let publication = sql::name(&source.publication).replace('\'', "''");
    let start = format!(
        "START_REPLICATION SLOT {} LOGICAL {from} (proto_version '1', publication_names '{publication}')",
        sql::name(slot)
    );
    let (connector, server) = (source.connector.clone(), wire.input.server.clone());
    let started = tokio::time::timeout(connector.timeout(), async {
        let charset = Charset::negotiate(&mut wire, &start).await?;
        wire.command(&start).await.map(|_| charset)
    });
    let charset = started.await.map_err(|_| unreachable(&server, "the replication did not start"))??;
    Ok(Box::new(Log {
        feedback: Feedback::start(wire.output, connector.timeout()),
        input: wire.input,
        process: wire.process,
        connector,
        charset: Arc::new(charset),
        commit: Commit::default(),
        reached: from,
        saved: Instant::now(),
        tables: HashMap::new(),
        described: None,
        chunk: None,
        rows: None,
    }))
}

struct Log {
    input: Input,
    feedback: Feedback,
    process: i32,
    connector: Connector,
    charset: Arc<Charset>,
    /// Of the transaction that is being read.
    commit: Commit,
    reached: WalPosition,
    saved: Instant,
    tables: HashMap<u32, Arc<Description>>,
    /// The table that the last message has described.
    described: Option<u32>,
    /// Of the transaction that is being read.
    chunk: Option<TransactionChunk>,
    /// The chunk's last item, while it still grows.
    rows: Option<Rows>,
}

#[async_trait]
impl ChangeLog for Log {
    async fn next(&mut self) -> Result<LogEntry> {
        loop {
            while let Some((tag, body)) = self.input.arrived().map_err(explain)? {
                if let Some(entry) = self.take(tag, body)? {
                    return Ok(entry);
                }
            }
            let server = self.input.server.clone();
            tokio::select! {
                biased;
                filled = self.input.fill() => filled?,
                () = self.connector.found_dead(self.process) => return Err(unreachable(&server, "its log fell silent")),
            }
        }
    }

    fn take_receipts(&mut self, receipts: watch::Receiver<Position>) {
        self.feedback.confirm(receipts);
    }
}

/// An error in the log is not that of any one table.
fn explain(problem: Problem) -> Problem {
    if problem.severity() == crate::model::Severity::Table {
        return Reason::LogCorrupt.because(format!("{problem}. Or else: {}", crate::postgres::errors::START_OVER));
    }
    problem
}

fn garbled() -> Problem {
    Reason::LogCorrupt
        .because("the source sent a message that pgoutput does not have. Please report this, with its version")
}

impl Log {
    fn take(&mut self, tag: u8, mut body: Bytes) -> Result<Option<LogEntry>> {
        match (tag, body.try_get_u8().unwrap_or(0)) {
            // The header has offsets and a clock, of which the messages have better ones.
            (b'd', b'w') if body.len() > 24 => {
                let size = body.len();
                self.add(message::parse(body.split_off(24), &self.charset).ok_or_else(garbled)?, size)
            }
            (b'd', b'k') if body.len() == 17 => {
                let sent = body.get_u64();
                if body[8] != 0 {
                    self.feedback.answer(sent);
                }
                Ok(self.chunk.is_none().then(|| self.reach(sent)))
            }
            (b'c' | b'C', _) => Err(unreachable(&self.input.server, "it is shutting down")),
            (b'N' | b'S', _) => Ok(None),
            _ => Err(garbled()),
        }
    }

    fn reach(&mut self, offset: u64) -> LogEntry {
        self.reached.offset = self.reached.offset.max(offset);
        if self.saved.elapsed() < IDLE_SAVES {
            return LogEntry::Reached(Position::Wal(self.reached));
        }
        self.saved = Instant::now();
        LogEntry::Rotated(Some(Position::Wal(self.reached)))
    }

    fn add(&mut self, message: Message, size: usize) -> Result<Option<LogEntry>> {
        if let Message::Begin { commit, time } = message {
            self.commit = commit;
            self.chunk = Some(empty_piece(TransactionId::Wal { commit: commit.offset, end: self.reached }, time));
            return Ok(None);
        }
        let chunk = self.chunk.as_mut().ok_or_else(garbled)?;
        let table = |id| self.tables.get(&id).cloned().ok_or_else(garbled);
        let TransactionId::Wal { end, .. } = &mut chunk.transaction_id else { return Err(garbled()) };
        let goes_on =
            |rows: &mut Rows| matches!(message, Message::Change { table, kind, .. } if rows.takes(table, kind));
        chunk.items.extend(self.rows.take_if(|rows| !goes_on(rows)).map(|rows| Item::Rows(Box::new(rows))));
        chunk.size += size + size_of::<Bytes>();
        // A partition is described right before a change that comes as its table's.
        if let (Some(partition), &Message::Change { table: id, kind, .. }) = (self.described.take(), &message)
            && partition != id
        {
            let description = in_partition(&*table(id)?, &*table(partition)?);
            self.rows = Some(Rows::new(Arc::new(description.clone()), kind, self.commit, self.charset.clone()));
            chunk.items.push(Item::Described(description));
        }
        match message {
            Message::Change { table: id, kind, tuples } => match &mut self.rows {
                Some(rows) => rows.push(&tuples),
                None => self.rows.insert(Rows::new(table(id)?, kind, self.commit, self.charset.clone())).push(&tuples),
            },
            Message::Truncate(ids) => {
                for id in ids {
                    chunk.items.push(Item::Truncated(table(id)?.name.clone()));
                }
            }
            Message::Relation(mut description) => {
                description.commit = self.commit;
                self.described = Some(description.id);
                self.tables.insert(description.id, Arc::new(description.clone()));
                chunk.items.push(Item::Described(description));
            }
            Message::Commit { end: offset } => {
                (self.reached.offset, end.offset, chunk.finished) = (offset, offset, true);
                return Ok(self.chunk.take().map(LogEntry::Chunk));
            }
            Message::Begin { .. } | Message::Other => {}
        }
        if chunk.size < PIECE_BYTES {
            return Ok(None);
        }
        chunk.items.extend(self.rows.take().map(|rows| Item::Rows(Box::new(rows))));
        let next = empty_piece(chunk.transaction_id.clone(), chunk.time);
        Ok(self.chunk.replace(next).map(LogEntry::Chunk))
    }
}

/// The table, with the replica identity of one of its partitions.
fn in_partition(table: &Description, partition: &Description) -> Description {
    let column = |column: &LoggedColumn| {
        let has_old_value = partition.columns.iter().any(|own| own.name == column.name && own.has_old_value);
        LoggedColumn { has_old_value, ..column.clone() }
    };
    let (name, columns) = (table.name.clone(), table.columns.iter().map(column).collect());
    Description { id: table.id, name, columns, partition: Some(partition.id), commit: partition.commit }
}

fn empty_piece(transaction_id: TransactionId, time: SystemTime) -> TransactionChunk {
    TransactionChunk { transaction_id, time, items: Vec::new(), size: 0, finished: false, outcome: Outcome::Commit }
}
