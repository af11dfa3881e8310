//! Finds the position of a place or a time, by reading the log.

use std::time::SystemTime;

use super::dump::Dump;
use super::event::Event;
use crate::model::{FilePosition, Position, Result, TransactionId};
use crate::mysql::Connection;
use crate::source::mysql::log_state::FIRST_OFFSET;

/// A point between transactions.
pub struct Boundary {
    pub place: FilePosition,
    /// The GTIDs that the log shows before it; `None` if the transaction after it has none.
    pub gtids: Option<Position>,
    /// Where the transaction before it ends, if one was read.
    pub last_end: Option<FilePosition>,
}

async fn open(connection: &mut Connection, file: &FilePosition) -> Result<Dump> {
    Dump::open(connection, &Position::File(FilePosition { offset: FIRST_OFFSET, ..file.clone() }), None).await
}

/// When the server began the file, in Unix seconds.
pub async fn creation_time(connection: &mut Connection, file: &FilePosition) -> Result<u32> {
    let mut dump = open(connection, file).await?;
    while let Some((header, event)) = dump.next().await? {
        if matches!(event, Event::FormatDescription) {
            return Ok(header.time);
        }
    }
    Err(dump.ended())
}

/// Reads from the start of `file` up to the first transaction whose place and time are wanted, or to the log's end.
pub async fn first_transaction(
    connection: &mut Connection,
    file: &FilePosition,
    is_wanted: impl Fn(&FilePosition, SystemTime) -> bool,
) -> Result<Boundary> {
    let mut dump = open(connection, file).await?;
    let (mut gtids, mut last_end) = (None, None);
    while let Some((header, event)) = dump.next().await? {
        match event {
            Event::Earlier(earlier) => _ = gtids.get_or_insert(earlier),
            Event::Start(start) => {
                let offset = dump.place().offset.saturating_sub(header.size.into());
                let place = FilePosition { offset, ..dump.place().clone() };
                if is_wanted(&place, start.time) {
                    return Ok(Boundary {
                        place,
                        gtids: gtids.filter(|_| start.transaction_id != TransactionId::Unnamed),
                        last_end,
                    });
                }
                if let Some(gtids) = &mut gtids {
                    gtids.advance(&start.transaction_id);
                }
            }
            Event::Rotate { .. } | Event::FormatDescription | Event::Heartbeat | Event::Note => {}
            _ => last_end = Some(dump.place().clone()),
        }
    }
    Ok(Boundary { place: dump.place().clone(), gtids, last_end })
}
