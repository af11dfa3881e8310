//! The messages of `pgoutput`, in version 1 of its protocol.

use std::time::{Duration, SystemTime};

use bytes::{Buf, Bytes};

use super::charset::Charset;
use crate::model::{Commit, Description, LoggedColumn, TableName};
use crate::source::ChangeKind;

/// The server counts from the year 2000.
const EPOCH: Duration = Duration::from_hours(10_957 * 24);

pub enum Message {
    Begin {
        commit: Commit,
        time: SystemTime,
    },
    Commit {
        end: u64,
    },
    Relation(Description),
    /// Each tuple has a letter before it: `K` or `O` for old values, and `N` for new ones.
    Change {
        table: u32,
        kind: ChangeKind,
        tuples: Bytes,
    },
    Truncate(Vec<u32>),
    /// The name of a type, or of the server that a change first came from.
    Other,
}

pub fn parse(mut body: Bytes, charset: &Charset) -> Option<Message> {
    let change = |kind, mut tuples: Bytes| Some(Message::Change { table: tuples.try_get_u32().ok()?, kind, tuples });
    match body.try_get_u8().ok()? {
        b'B' => {
            let (offset, since) = (body.try_get_u64().ok()?, Duration::from_micros(body.try_get_u64().ok()?));
            let commit = Commit { offset, transaction: body.try_get_u32().ok()? };
            Some(Message::Begin { commit, time: SystemTime::UNIX_EPOCH.checked_add(EPOCH + since)? })
        }
        b'C' if body.len() == 25 => Some(Message::Commit { end: body.get(9..)?.try_get_u64().ok()? }),
        b'R' => relation(&body, charset).map(Message::Relation),
        b'I' => change(ChangeKind::Insert, body),
        b'U' => change(ChangeKind::Update, body),
        b'D' => change(ChangeKind::Delete, body),
        b'T' => {
            let (count, (ids, rest)) = (body.try_get_u32().ok()? as usize, body.get(1..)?.as_chunks());
            let is_whole = ids.len() == count && rest.is_empty();
            is_whole.then(|| Message::Truncate(ids.iter().copied().map(u32::from_be_bytes).collect()))
        }
        b'Y' | b'O' => Some(Message::Other),
        _ => None,
    }
}

fn relation(mut body: &[u8], charset: &Charset) -> Option<Description> {
    let id = body.try_get_u32().ok()?;
    let name = TableName::new(string(&mut body, charset)?, string(&mut body, charset)?);
    let _identity = body.try_get_u8().ok()?;
    let columns = (0..body.try_get_u16().ok()?).map(|_| {
        let (flags, name) = (body.try_get_u8().ok()?, string(&mut body, charset)?);
        let (type_id, modifier) = (body.try_get_u32().ok()?, body.try_get_i32().ok()?);
        Some(LoggedColumn { name, type_id, modifier, has_old_value: flags & 1 != 0 })
    });
    let columns = columns.collect::<Option<_>>()?;
    body.is_empty().then_some(Description { id, name, columns, partition: None, commit: Commit::default() })
}

fn string(body: &mut &[u8], charset: &Charset) -> Option<String> {
    let text = std::ffi::CStr::from_bytes_until_nul(body).ok()?.to_bytes();
    body.advance(text.len() + 1);
    Some(charset.name(text))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Datum<'a> {
    Null,
    /// A large value that an update did not touch.
    Unchanged,
    Text(&'a [u8]),
}

/// Reads the tuples of one change into `old` and `new`, and leaves empty the one that it lacks.
pub fn change<'a>(
    body: &mut &'a [u8],
    kind: ChangeKind,
    width: usize,
    old: &mut Vec<Datum<'a>>,
    new: &mut Vec<Datum<'a>>,
) -> Option<()> {
    old.clear();
    new.clear();
    let mut read = |letters: &[u8], out: &mut Vec<Datum<'a>>| {
        if !body.first().is_some_and(|letter| letters.contains(letter)) {
            return Some(false);
        }
        body.advance(1);
        tuple(body, out).filter(|()| out.len() == width).map(|()| true)
    };
    let is_whole = match kind {
        ChangeKind::Insert => read(b"N", new)? && !new.contains(&Datum::Unchanged),
        ChangeKind::Update => read(b"KO", old).and_then(|_| read(b"N", new))?,
        ChangeKind::Delete => read(b"KO", old)?,
    };
    is_whole.then_some(())
}

fn tuple<'a>(body: &mut &'a [u8], out: &mut Vec<Datum<'a>>) -> Option<()> {
    for _ in 0..body.try_get_u16().ok()? {
        out.push(match body.try_get_u8().ok()? {
            b'n' => Datum::Null,
            b'u' => Datum::Unchanged,
            b't' => {
                let length = body.try_get_u32().ok()? as usize;
                Datum::Text(body.split_off(..length)?)
            }
            _ => return None,
        });
    }
    Some(())
}
