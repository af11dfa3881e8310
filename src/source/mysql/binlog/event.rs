//! Turns the bytes of one event into what it says.

use std::sync::Arc;

use bytes::Bytes;

use super::compression;
use super::cursor::{Cursor, Malformed, Parsed, size, text};
use super::gtids::{self, Start};
use super::header::{HEADER_SIZE, Header};
use super::rows::RowImages;
use super::table_map::{RecentMaps, TableMap};
use crate::model::Position;
use crate::source::ChangeKind;

const CHECKSUM_SIZE: usize = 4;
const FORMAT_DESCRIPTION: u8 = 15;

const FLAG_FILE_IN_USE: u8 = 0x1;
const FLAG_USES_TEMPORARY_TABLE: u16 = 0x4;
const FLAG_IGNORABLE: u16 = 0x80;

pub enum Event {
    /// What follows comes from this place.
    Rotate {
        file: String,
        offset: u64,
    },
    FormatDescription,
    Heartbeat,
    /// Bookkeeping that says nothing of rows.
    Note,
    /// At the head of a file: the transactions of all files before it.
    Earlier(Position),
    Start(Start),
    Statement(Statement),
    TableMap(Arc<TableMap>),
    Rows(RowImages),
    Commit,
    Prepare {
        one_phase: bool,
    },
    /// The server admits that changes are missing from the log.
    Incident,
    /// The events of one transaction, compressed.
    Payload(Bytes),
    Unknown(u8),
}

#[derive(Default)]
pub struct Statement {
    pub text: Bytes,
    pub database: String,
    pub sql_mode: u64,
    /// A collation of the character set that the client wrote the text in.
    pub collation: Option<u16>,
    /// Empty unless it has used one.
    pub time_zone: String,
    pub uses_temporary_table: bool,
    pub has_failed: bool,
    /// Those of all tables that it opened, by whatever way. Empty if the server does not say.
    pub databases: Vec<String>,
}

/// Verifies and removes checksums. Each file's first event says whether the file has them.
#[derive(Default)]
pub struct Checksums {
    present: bool,
}

impl Checksums {
    pub fn open(&mut self, event: &Bytes) -> Parsed<(Header, Bytes)> {
        let header = Header::parse(event)?;
        if size(header.size.into())? != event.len() {
            return Err(Malformed);
        }
        let describes = header.kind == FORMAT_DESCRIPTION;
        if !self.present && !describes {
            return Ok((header, event.slice(HEADER_SIZE..)));
        }
        let (content, checksum) = event.split_last_chunk::<CHECKSUM_SIZE>().ok_or(Malformed)?;
        let (head, body) = content.split_first_chunk::<HEADER_SIZE>().ok_or(Malformed)?;
        let mut head = *head;
        let computed = if describes {
            self.present = match body.last() {
                Some(0) => false,
                Some(1) => true,
                _ => return Err(Malformed),
            };
            // The server clears this flag in place when it closes the file.
            head[HEADER_SIZE - 2] &= !FLAG_FILE_IN_USE;
            crc32fast::hash(&[&head, body].concat())
        } else {
            crc32fast::hash(content)
        };
        if self.present && computed != u32::from_le_bytes(*checksum) {
            return Err(Malformed);
        }
        Ok((header, event.slice_ref(body)))
    }
}

impl Event {
    pub fn parse(header: Header, body: &Bytes, maps: &mut RecentMaps) -> Parsed<Self> {
        use ChangeKind::{Delete, Insert, Update};
        let mut input = Cursor(body);
        let rows = |kind| RowImages::parse(header.kind, kind, body).map(Self::Rows);
        Ok(match header.kind {
            2 => Self::Statement(statement(header, body, 0)?),
            4 => Self::Rotate { offset: input.little(8)?, file: text(input.0) },
            FORMAT_DESCRIPTION => Self::FormatDescription,
            16 => Self::Commit,
            // The end of a `LOAD DATA` in statement format.
            18 => Self::Statement(statement(header, body, 13)?),
            19 => Self::TableMap(maps.parse(body)?),
            23 | 30 | 166 | 169 => rows(Insert)?,
            24 | 31 | 39 | 167 | 170 => rows(Update)?,
            25 | 32 | 168 | 171 => rows(Delete)?,
            26 => Self::Incident,
            27 | 41 => Self::Heartbeat,
            33 | 34 => Self::Start(gtids::start(header, input)?),
            35 => Self::Earlier(Position::Gtids(gtids::decode_set(input)?)),
            38 => Self::Prepare { one_phase: input.byte()? != 0 },
            40 => Self::Payload(body.clone()),
            42 => Self::Start(gtids::tagged_start(input)?),
            162 => Self::Start(gtids::mariadb_start(header, input)?),
            163 => Self::Earlier(Position::Domains(gtids::decode_domains(input)?)),
            165 => {
                let packed = statement(header, body, 0)?;
                Self::Statement(Statement { text: compression::inflate_event(&packed.text)?.into(), ..packed })
            }
            // Stop; a statement's variables (5, 13, 14) and file (9, 11, 17); the text behind row events (29, 160);
            // group membership (36, 37); recovery (161) and encryption (164) notes.
            3 | 5 | 9 | 11 | 13 | 14 | 17 | 28 | 29 | 36 | 37 | 160 | 161 | 164 => Self::Note,
            // The server's promise that a reader which does not know the event loses nothing.
            _ if header.flags & FLAG_IGNORABLE != 0 => Self::Note,
            kind => Self::Unknown(kind),
        })
    }
}

fn statement(header: Header, body: &Bytes, extra_header: usize) -> Parsed<Statement> {
    let mut input = Cursor(body);
    input.take(8)?;
    let database_length = input.length(1)?;
    let has_failed = input.u16()? != 0;
    let settings_length = input.length(2)?;
    input.take(extra_header)?;
    let settings = Cursor(input.take(settings_length)?);
    let database = text(input.take(database_length)?);
    input.byte()?;
    let uses_temporary_table = header.flags & FLAG_USES_TEMPORARY_TABLE != 0;
    let mut statement =
        Statement { text: body.slice_ref(input.0), database, uses_temporary_table, has_failed, ..Statement::default() };
    read_settings(settings, &mut statement)?;
    Ok(statement)
}

fn read_settings(mut input: Cursor<'_>, statement: &mut Statement) -> Parsed<()> {
    while !input.is_empty() {
        match input.byte()? {
            0 | 3 => _ = input.take(4)?,
            1 => statement.sql_mode = input.little(8)?,
            4 => statement.collation = Some(Cursor(input.take(6)?).u16()?),
            5 => statement.time_zone = text(input.counted(1)?),
            6 => _ = input.counted(1)?,
            7 | 8 => _ = input.take(2)?,
            9 => _ = input.take(8)?,
            11 => _ = (input.counted(1)?, input.counted(1)?),
            12 => {
                // A larger count stands for too many to list, and comes with no names.
                let count = Some(input.length(1)?).filter(|count| *count <= 16).unwrap_or(0);
                statement.databases = input.0.split(|byte| *byte == 0).take(count).map(text).collect();
                break;
            }
            // Settings carry no length, so servers write newer ones last. None of those matters here.
            _ => break,
        }
    }
    Ok(())
}
