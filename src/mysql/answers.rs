//! Reads the answers to text queries, straight into batches.

use bytes::{Buf, Bytes};
use mysql_common::io::ParseBuf;

use super::wire::{COM_QUERY, END_MARK};
use super::{Wire, errors};
use crate::model::{Result, RowBatch};

/// Each packet of a file must fit the server's `max_allowed_packet`.
const FILE_PACKET: usize = 1 << 18;
const MORE_RESULTS: u16 = 8;

/// What the last statement did.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// For an UPDATE, the rows matched.
    pub affected: u64,
    pub warnings: u16,
}

/// What the server will send next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Nothing,
    Answer,
    Row,
}

pub struct Answers {
    wire: Wire,
    next: Next,
    pub outcome: Outcome,
    /// The code with which the last query failed.
    pub last_error: Option<u16>,
}

impl Answers {
    pub fn new(wire: Wire) -> Self {
        Self { wire, next: Next::Nothing, outcome: Outcome::default(), last_error: None }
    }

    pub async fn ask(&mut self, sql: impl Buf + Send) -> Result<()> {
        self.last_error = None;
        if std::mem::replace(&mut self.next, Next::Answer) != Next::Nothing {
            return Err(self.wire.lost("an earlier statement was cut short"));
        }
        self.wire.command(COM_QUERY, sql).await
    }

    /// Gives the rows of the last statement that has a result.
    pub async fn run(&mut self, sql: &[u8], file: &[u8]) -> Result<RowBatch> {
        let mut results = Vec::new();
        self.script(sql, file, &mut results).await?;
        Ok(results.pop().map_or(RowBatch::new(0), |(_, rows)| rows))
    }

    /// Adds each result, with the outcome of the statement before it.
    pub async fn script(
        &mut self,
        sql: impl Buf + Send,
        file: &[u8],
        results: &mut Vec<(Outcome, RowBatch)>,
    ) -> Result<()> {
        self.ask(sql).await?;
        while let Some(width) = self.next_result(file).await? {
            let (before, mut rows) = (self.outcome, RowBatch::new(width));
            self.read_rows(&mut rows, usize::MAX, usize::MAX).await?;
            results.push((before, rows));
        }
        Ok(())
    }

    pub fn hang_up(&mut self) {
        self.wire.hang_up();
    }

    /// Goes on to the next statement that has rows, and gives their width. A server that asks for a file, by whatever
    /// name, gets `file`.
    pub async fn next_result(&mut self, file: &[u8]) -> Result<Option<usize>> {
        while self.next == Next::Answer {
            let packet = self.receive().await?;
            match &packet[..] {
                [0, done @ ..] => {
                    let (outcome, status) = parse_done(done).ok_or_else(|| self.wire.garbled())?;
                    self.end(outcome, status);
                }
                [0xfb, ..] => {
                    for part in file.chunks(FILE_PACKET) {
                        self.wire.reply(part).await?;
                    }
                    self.wire.reply(&[]).await?;
                }
                count => {
                    let width = parse_width(count).ok_or_else(|| self.wire.garbled())?;
                    // The columns' descriptions, and an end mark.
                    for _ in 0..width {
                        self.receive().await?;
                    }
                    if !matches!(self.receive().await?[..], [END_MARK, _, _, _, _]) {
                        return Err(self.wire.garbled());
                    }
                    self.next = Next::Row;
                    return Ok(Some(width));
                }
            }
        }
        Ok(None)
    }

    /// Whether the last query has been answered in full.
    pub fn is_done(&self) -> bool {
        self.next == Next::Nothing
    }

    /// Adds rows of the current result, up to the first that reaches either limit.
    pub async fn read_rows(&mut self, batch: &mut RowBatch, max_rows: usize, max_bytes: usize) -> Result<()> {
        let mut room = max_rows;
        while self.next == Next::Row && room > 0 && batch.size() < max_bytes {
            match self.receive().await?[..] {
                [END_MARK, warnings_low, warnings_high, low, high] => {
                    let warnings = u16::from_le_bytes([warnings_low, warnings_high]);
                    self.end(Outcome { affected: 0, warnings }, u16::from_le_bytes([low, high]));
                }
                ref row => push_row(batch, row).ok_or_else(|| self.wire.garbled())?,
            }
            room -= 1;
        }
        Ok(())
    }

    /// An error ends the query, with all of its statements.
    async fn receive(&mut self) -> Result<Bytes> {
        let packet = self.wire.next_packet().await?;
        let Some(problem) = errors::refusal(self.wire.side, self.wire.server(), &packet) else { return Ok(packet) };
        self.end(Outcome::default(), 0);
        self.last_error = ParseBuf(&packet[1..]).checked_eat_u16_le();
        Err(problem)
    }

    fn end(&mut self, outcome: Outcome, status: u16) {
        self.outcome = outcome;
        self.next = if status & MORE_RESULTS == 0 { Next::Nothing } else { Next::Answer };
    }
}

impl Drop for Answers {
    fn drop(&mut self) {
        if self.next == Next::Nothing {
            self.wire.say_goodbye();
        }
    }
}

fn parse_width(packet: &[u8]) -> Option<usize> {
    let mut input = ParseBuf(packet);
    let width = u16::try_from(input.checked_eat_lenenc_int()?).ok()?;
    (width > 0 && input.is_empty()).then_some(width.into())
}

fn parse_done(packet: &[u8]) -> Option<(Outcome, u16)> {
    let mut input = ParseBuf(packet);
    let (affected, _last_id) = (input.checked_eat_lenenc_int()?, input.checked_eat_lenenc_int()?);
    let (status, warnings) = (input.checked_eat_u16_le()?, input.checked_eat_u16_le()?);
    Some((Outcome { affected, warnings }, status))
}

fn push_row(batch: &mut RowBatch, packet: &[u8]) -> Option<()> {
    let mut input = ParseBuf(packet);
    for _ in 0..batch.width() {
        match input.0 {
            [0xfb, rest @ ..] => {
                input = ParseBuf(rest);
                batch.push(None);
            }
            // No length starts so, and the library would read it as zero.
            [0xff, ..] => return None,
            _ => batch.push(Some(input.checked_eat_lenenc_str()?)),
        }
    }
    input.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_must_have_exactly_its_values() {
        let read = |packet: &[u8]| {
            let mut batch = RowBatch::new(3);
            push_row(&mut batch, packet)?;
            Some(batch.row(0).values().map(|value| value.map(<[u8]>::to_vec)).collect::<Vec<_>>())
        };
        assert_eq!(read(b"\0\xfb\xfc\x02\0ab"), Some(vec![Some(Vec::new()), None, Some(b"ab".to_vec())]));
        for damaged in [&b"\0\xfb"[..], b"\0\xfb\x03ab", b"\0\0\0\0", b"\0\xff\0"] {
            assert_eq!(read(damaged), None);
        }
    }
}
