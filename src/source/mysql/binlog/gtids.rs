//! GTIDs as the log and the protocol encode them.

use std::time::{Duration, SystemTime};

use super::cursor::{Cursor, Malformed, Parsed, size, text};
use super::header::Header;
use crate::model::{DomainGtid, DomainSet, Gtid, GtidOrigin, GtidSet, TransactionId};

/// The first event of a transaction.
pub struct Start {
    /// `Unnamed` with GTIDs off.
    pub transaction_id: TransactionId,
    /// When it committed or, before MySQL 8, when its last statement began.
    pub time: SystemTime,
    /// MariaDB logs no `BEGIN` and no `XA START`.
    pub begins: bool,
    pub prepares: Option<String>,
    /// Under `binlog_alter_two_phase`, an `ALTER` is also logged when it starts and when it fails. Neither changes a table.
    pub is_void: bool,
}

impl Start {
    fn new(transaction_id: TransactionId, since_epoch: Duration) -> Self {
        Self {
            transaction_id,
            time: SystemTime::UNIX_EPOCH + since_epoch,
            begins: false,
            prepares: None,
            is_void: false,
        }
    }
}

/// A server's numbers are signed, so a larger one is damage. No position could keep it.
fn transaction_number(input: &mut Cursor<'_>) -> Parsed<u64> {
    input.little(8).and_then(|number| if number >> 63 == 0 { Ok(number) } else { Err(Malformed) })
}

/// The top bit of a commit time's seven bytes is a flag.
fn commit_time(stored: u64) -> Duration {
    Duration::from_micros(stored & ((1 << 55) - 1))
}

pub fn start(header: Header, mut input: Cursor<'_>) -> Parsed<Start> {
    const LOGICAL_CLOCK: usize = 17;
    input.byte()?;
    let gtid = Gtid {
        origin: GtidOrigin { uuid: input.array()?, tag: String::new() },
        number: transaction_number(&mut input)?,
    };
    let committed = input.take(LOGICAL_CLOCK).and_then(|_| input.little(7)).map(commit_time);
    let transaction_id = if gtid.number == 0 { TransactionId::Unnamed } else { TransactionId::Gtid(gtid) };
    Ok(Start::new(transaction_id, committed.unwrap_or(Duration::from_secs(header.time.into()))))
}

/// A version, a size and a field count, then numbered fields: flags, UUID, number, tag, two clocks, the commit time.
pub fn tagged_start(mut input: Cursor<'_>) -> Parsed<Start> {
    let input = &mut input;
    let field = |input: &mut Cursor<'_>, id| if variable(input)? == id { variable(input) } else { Err(Malformed) };
    for _ in 0..3 {
        variable(input)?;
    }
    field(input, 0)?;
    let mut uuid = [0; 16];
    for (index, byte) in uuid.iter_mut().enumerate() {
        *byte = if index == 0 { field(input, 1) } else { variable(input) }?.try_into().map_err(|_| Malformed)?;
    }
    // The lowest bit is the sign.
    let number = field(input, 2)? >> 1;
    let length = size(field(input, 3)?)?;
    let origin = GtidOrigin { uuid, tag: text(input.take(length)?) };
    field(input, 4)?;
    field(input, 5)?;
    Ok(Start::new(TransactionId::Gtid(Gtid { origin, number }), commit_time(field(input, 6)?)))
}

/// An integer whose first byte counts the further ones in its low one bits.
fn variable(input: &mut Cursor<'_>) -> Parsed<u64> {
    match input.0.first().ok_or(Malformed)?.trailing_ones() as usize {
        8 => input.byte().and_then(|_| input.little(8)),
        further => Ok(input.little(further + 1)? >> (further + 1)),
    }
}

pub fn mariadb_start(header: Header, mut input: Cursor<'_>) -> Parsed<Start> {
    const STANDALONE: u8 = 1;
    const HAS_COMMIT_ID: u8 = 2;
    const PREPARES: u8 = 64;
    const ENDS_PREPARED: u8 = 128;
    const STARTS_ALTER: u8 = 2;
    const ROLLS_BACK_ALTER: u8 = 8;
    let gtid = DomainGtid { sequence: input.little(8)?, domain: input.u32()?, server: header.server };
    let flags = input.byte()?;
    let mut start = Start::new(TransactionId::Domain(gtid), Duration::from_secs(header.time.into()));
    start.begins = flags & STANDALONE == 0;
    input.take(if flags & HAS_COMMIT_ID == 0 { 0 } else { 8 })?;
    if flags & (PREPARES | ENDS_PREPARED) != 0 {
        let (format, global, branch) = (input.u32()?, input.length(1)?, input.length(1)?);
        let name = two_phase_name(input.take(global)?, input.take(branch)?, format);
        start.prepares = (flags & PREPARES != 0).then_some(name);
    }
    // Older servers end the event here, or pad it with zeros.
    start.is_void = input.0.first().is_some_and(|more_flags| more_flags & (STARTS_ALTER | ROLLS_BACK_ALTER) != 0);
    Ok(start)
}

pub fn two_phase_name(global: &[u8], branch: &[u8], format: u32) -> String {
    format!("{}.{}.{format}", hex::encode(global), hex::encode(branch))
}

/// A set with tags has this in the first and the last byte of its count of origins.
const TAGGED: u64 = 1 << 56 | 1;

pub fn encode_set(set: &GtidSet) -> Vec<u8> {
    let is_tagged = set.origins().any(|(origin, _)| !origin.tag.is_empty());
    let count = set.origins().len() as u64;
    let mut out = if is_tagged { count << 8 | TAGGED } else { count }.to_le_bytes().to_vec();
    for (origin, ranges) in set.origins() {
        out.extend(origin.uuid);
        if is_tagged {
            out.push((origin.tag.len() << 1).to_le_bytes()[0]);
            out.extend(origin.tag.as_bytes());
        }
        out.extend((ranges.len() as u64).to_le_bytes());
        out.extend(ranges.iter().flat_map(|range| [*range.start(), range.end() + 1]).flat_map(u64::to_le_bytes));
    }
    out
}

pub fn decode_set(mut input: Cursor<'_>) -> Parsed<GtidSet> {
    let head = input.little(8)?;
    let is_tagged = head >> 56 == 1;
    let mut set = GtidSet::default();
    for _ in 0..if is_tagged { head << 8 >> 16 } else { head } {
        let uuid = input.array()?;
        let length = if is_tagged { size(variable(&mut input)?)? } else { 0 };
        let origin = GtidOrigin { uuid, tag: text(input.take(length)?) };
        for _ in 0..input.little(8)? {
            let (start, after) = (transaction_number(&mut input)?, transaction_number(&mut input)?);
            if start == 0 || start >= after {
                return Err(Malformed);
            }
            set.add(&origin, start..=after - 1);
        }
    }
    Ok(set)
}

pub fn decode_domains(mut input: Cursor<'_>) -> Parsed<DomainSet> {
    let mut set = DomainSet::default();
    // The top four bits are flags.
    for _ in 0..input.u32()? << 4 >> 4 {
        set.insert(DomainGtid { domain: input.u32()?, server: input.u32()?, sequence: input.little(8)? });
    }
    Ok(set)
}
