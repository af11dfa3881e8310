//! The binlog as a change log: [`dump`] gives events, [`transaction`] groups them, and [`rows`] decodes on demand.

mod alter;
mod altered;
mod charsets;
mod clause;
mod column;
mod compression;
mod create;
mod cursor;
#[cfg(test)]
mod damage_tests;
mod defaults;
mod dialect;
mod digits;
mod dump;
mod event;
mod gtids;
mod header;
mod json;
mod packed;
mod parser;
mod rows;
pub mod seek;
mod statement;
#[cfg(test)]
mod statement_tests;
mod table_map;
mod temporal;
mod transaction;
mod values;

use std::collections::VecDeque;

use async_trait::async_trait;

use self::compression::Payload;
use self::cursor::Malformed;
use self::dialect::Dialect;
use self::dump::Dump;
pub use self::dump::is_permitted;
use self::event::{Event, Statement};
use self::gtids::Start;
use self::header::Header;
use self::statement::Classifier;
use self::transaction::Transaction;
use crate::model::{FilePosition, Position, Reason, Result, TransactionId};
use crate::mysql::{Connection, START_OVER};
use crate::source::{ChangeLog, LogEntry};

pub async fn follow(connection: &mut Connection, from: &Position, reader_id: u32) -> Result<Box<dyn ChangeLog>> {
    let dialect = match connection.flavor() {
        flavor if flavor.mariadb => Dialect::MariaDb,
        flavor if flavor.is_mysql_since((8, 0, 0)) => Dialect::MySql8,
        _ => Dialect::MySql57,
    };
    let classifier = Classifier {
        mariadb: dialect == Dialect::MariaDb,
        folds_names: connection.value("SELECT @@lower_case_table_names").await? != Some(0),
        system_zone: connection.value("SELECT @@system_time_zone").await?.unwrap_or_default(),
        charsets: charsets::Charsets::read(connection).await?,
    };
    let dump = Dump::open(connection, from, Some(reader_id)).await?;
    let reached = from.clone();
    let ready = VecDeque::new();
    Ok(Box::new(Reader { dump, classifier, dialect, reached, payload: None, open: None, is_void: false, ready }))
}

struct Reader {
    dump: Dump,
    classifier: Classifier,
    dialect: Dialect,
    /// The start, and the transactions that have begun since.
    reached: Position,
    payload: Option<Payload>,
    open: Option<Transaction>,
    /// The open transaction's statement has no effect.
    is_void: bool,
    ready: VecDeque<LogEntry>,
}

#[async_trait]
impl ChangeLog for Reader {
    async fn next(&mut self) -> Result<LogEntry> {
        loop {
            if let Some(entry) = self.ready.pop_front() {
                return Ok(entry);
            }
            let (header, event) =
                match self.next_unpacked().map_err(|Malformed| self.dump.damaged("a damaged event"))? {
                    Some(unpacked) => unpacked,
                    None => self.dump.next().await?.ok_or_else(|| self.dump.ended())?,
                };
            self.take(header, event)?;
        }
    }
}

impl Reader {
    fn next_unpacked(&mut self) -> Result<Option<(Header, Event)>, Malformed> {
        let Some((header, body)) = self.payload.as_mut().map(Payload::next_event).transpose()?.flatten() else {
            self.payload = None;
            return Ok(None);
        };
        Ok(Some((header, self.dump.parse(header, &body)?)))
    }

    fn take(&mut self, header: Header, event: Event) -> Result<()> {
        let event = match event {
            Event::Statement(_) if self.is_void => Event::Statement(Statement::default()),
            event => event,
        };
        match (event, &mut self.open) {
            (Event::Start(start), None) => self.open = Some(self.begin(header, start)?),
            (Event::Rotate { .. } | Event::FormatDescription | Event::Earlier(_) | Event::Note, None) if matches!(&self.reached, Position::File(from) if self.dump.place().covers(from)) =>
            {
                self.ready.push_back(LogEntry::Rotated(Some(Position::File(self.dump.place().clone()))));
            }
            (Event::FormatDescription, None) => self.ready.push_back(LogEntry::Rotated(None)),
            (Event::Heartbeat | Event::Rotate { .. } | Event::Earlier(_) | Event::Note, None) => {}
            (event @ (Event::Incident | Event::Unknown(_)), None) => {
                let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(header.time.into());
                let start = Start {
                    transaction_id: TransactionId::Unnamed,
                    time,
                    begins: false,
                    prepares: None,
                    is_void: false,
                };
                let transaction_id = self.place_of(header).unwrap_or(TransactionId::Unnamed);
                self.open = Some(Transaction::new(Start { transaction_id, ..start }, self.dialect));
                self.take(header, event)?;
            }
            (Event::Payload(body), Some(_)) if self.payload.is_none() => {
                self.payload = Some(Payload::open(&body).map_err(|Malformed| self.dump.damaged("a damaged event"))?);
            }
            (event, Some(transaction)) => {
                let place = self.dump.place();
                let ends = transaction.take(event, &self.classifier).map_err(|detail| self.dump.damaged(detail))?;
                self.ready.extend(transaction.chunks(ends, place).into_iter().flatten().map(LogEntry::Chunk));
                if ends {
                    self.open = None;
                }
            }
            (_, None) => return Err(self.dump.damaged("an event outside any transaction")),
        }
        Ok(())
    }

    /// The id of a transaction that starts with this event, if the log is followed by file.
    fn place_of(&self, header: Header) -> Option<TransactionId> {
        let end: &FilePosition = self.dump.place();
        matches!(self.reached, Position::File(_))
            .then(|| TransactionId::File { start: end.offset.saturating_sub(header.size.into()), end: end.clone() })
    }

    fn begin(&mut self, header: Header, mut start: Start) -> Result<Transaction> {
        let place = self.dump.place();
        match (self.place_of(header), &start.transaction_id) {
            (Some(transaction_id), _) => start.transaction_id = transaction_id,
            (None, TransactionId::Unnamed) => {
                return Err(Reason::LogMisconfigured.because(format!(
                    "the transaction at {place} has no GTID, but the sync follows GTIDs. Set gtid_mode to ON. {START_OVER}"
                )));
            }
            (None, TransactionId::Domain(gtid)) if self.reached.contains(&start.transaction_id) => {
                return Err(Reason::LogDiverged.because(format!(
                    "GTID {gtid} at {place} is out of order, so two servers wrote one domain. Set gtid_strict_mode \
                     to ON. {START_OVER}"
                )));
            }
            (None, transaction_id) => self.reached.advance(transaction_id),
        }
        self.is_void = start.is_void;
        Ok(Transaction::new(start, self.dialect))
    }
}
