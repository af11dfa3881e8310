//! The protocol's packets.
//!
//! No driver is used. `sqlx` has neither the binlog nor `LOAD DATA LOCAL`. `mysql_async` allocates for each value that
//! it reads, unpacks a compressed transaction whole, and panics on an event that is shorter than it claims.

use std::io::ErrorKind;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::FutureExt;
use mysql_common::io::ParseBuf;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsConnector;

use super::errors;
use crate::model::{Problem, Result};
use crate::network::{Side, Socket};

/// A frame of this length says that the packet goes on in the next.
const FULL_FRAME: usize = 0xff_ffff;
const HEADER: usize = 4;
const READ_SIZE: usize = 1 << 16;
pub(super) const COM_QUERY: u8 = 3;
pub(super) const END_MARK: u8 = 0xfe;

pub struct Wire {
    socket: Box<dyn Socket>,
    pub(super) side: Side,
    server: String,
    /// How long the server may be silent.
    pub(super) silence_timeout: Duration,
    sequence: u8,
    arrived: BytesMut,
    /// A packet that is too long for `arrived`, as far as it has come.
    long: Vec<u8>,
    /// Of the long packet's current frame: the bytes that it still lacks, and whether another follows.
    frame: Option<(usize, bool)>,
}

impl Wire {
    /// A shorter packet shares its memory with its neighbours, so copy what you keep of it.
    pub const LONG_PACKET: usize = 1 << 15;

    pub(super) fn new(socket: Box<dyn Socket>, side: Side, server: String, silence_timeout: Duration) -> Self {
        Self {
            socket,
            side,
            server,
            silence_timeout,
            sequence: 0,
            arrived: BytesMut::new(),
            long: Vec::new(),
            frame: None,
        }
    }

    /// Whatever else has come in the clear is dropped.
    pub(super) async fn encrypt(self, tls: TlsConnector, name: ServerName<'static>) -> Result<Self> {
        let socket = tls.connect(name, self.socket).await.map_err(|error| errors::broken(&self.server, &error))?;
        Ok(Self {
            sequence: self.sequence,
            ..Self::new(Box::new(socket), self.side, self.server, self.silence_timeout)
        })
    }

    /// Reads like `the source at db:3306`.
    pub fn server(&self) -> &str {
        &self.server
    }

    pub fn lost(&self, cause: impl std::fmt::Display) -> Problem {
        errors::unreachable(&self.server, cause)
    }

    pub(super) fn garbled(&self) -> Problem {
        self.lost("it does not speak MySQL's protocol")
    }

    /// The next packet, unless it is an error. A call that is cancelled loses nothing.
    pub async fn receive(&mut self) -> Result<Bytes> {
        let packet = self.next_packet().await?;
        errors::refusal(self.side, &self.server, &packet).map_or(Ok(packet), Err)
    }

    pub(super) async fn next_packet(&mut self) -> Result<Bytes> {
        loop {
            if let Some(packet) = self.take_packet() {
                return Ok(packet);
            }
            self.fill().await?;
        }
    }

    fn take_packet(&mut self) -> Option<Bytes> {
        loop {
            if let Some((missing, goes_on)) = &mut self.frame {
                let taken = self.arrived.len().min(*missing);
                self.long.extend_from_slice(&self.arrived[..taken]);
                self.arrived.advance(taken);
                *missing -= taken;
                if *missing > 0 {
                    return None;
                }
                let goes_on = *goes_on;
                self.frame = None;
                if !goes_on {
                    return Some(std::mem::take(&mut self.long).into());
                }
            }
            let [low, middle, high, sequence] = *self.arrived.first_chunk()?;
            let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
            let is_short = length < Self::LONG_PACKET && self.long.is_empty();
            if is_short && self.arrived.len() < HEADER + length {
                return None;
            }
            self.sequence = sequence.wrapping_add(1);
            self.arrived.advance(HEADER);
            if is_short {
                return Some(self.arrived.split_to(length).freeze());
            }
            self.long.reserve_exact(length);
            self.frame = Some((length, length == FULL_FRAME));
        }
    }

    async fn fill(&mut self) -> Result<()> {
        self.arrived.reserve(READ_SIZE);
        match tokio::time::timeout(self.silence_timeout, self.socket.read_buf(&mut self.arrived)).await {
            Ok(Ok(1..)) => Ok(()),
            Ok(Err(error)) if error.kind() != ErrorKind::UnexpectedEof => Err(errors::broken(&self.server, &error)),
            Ok(_) => Err(self.lost("it closed the connection")),
            Err(_) => Err(self.lost("the connection fell silent")),
        }
    }

    /// Answers the last packet.
    pub(super) async fn reply(&mut self, packet: &[u8]) -> Result<()> {
        self.send(packet).await
    }

    pub async fn command(&mut self, code: u8, arguments: impl Buf + Send) -> Result<()> {
        self.sequence = 0;
        self.send(Buf::chain(&[code][..], arguments)).await
    }

    async fn send(&mut self, mut packet: impl Buf + Send) -> Result<()> {
        let write = async {
            loop {
                let length = packet.remaining().min(FULL_FRAME);
                let [low, middle, high, ..] = length.to_le_bytes();
                let header = [low, middle, high, self.sequence];
                self.sequence = self.sequence.wrapping_add(1);
                self.socket.write_all_buf(&mut Buf::chain(&header[..], Buf::take(&mut packet, length))).await?;
                if length < FULL_FRAME {
                    return self.socket.flush().await;
                }
            }
        };
        match tokio::time::timeout(self.silence_timeout, write).await {
            Ok(outcome) => outcome.map_err(|error| errors::broken(&self.server, &error)),
            Err(_) => Err(self.lost("the connection fell silent")),
        }
    }

    /// Without it, the server counts and may log an aborted connection.
    pub(super) fn say_goodbye(&mut self) {
        const QUIT: [u8; 5] = [1, 0, 0, 0, 1];
        self.socket.write_all(&QUIT).now_or_never();
    }

    /// Closes the socket. All later calls fail.
    pub(super) fn hang_up(&mut self) {
        self.socket = Box::new(tokio::io::empty());
        self.arrived.clear();
    }

    /// Runs one statement that has no result.
    pub async fn execute(&mut self, sql: &str) -> Result<()> {
        self.command(COM_QUERY, sql.as_bytes()).await?;
        self.expect(0).await
    }

    /// Runs a query for one value that is not NULL.
    pub async fn value(&mut self, sql: &str) -> Result<String> {
        self.command(COM_QUERY, sql.as_bytes()).await?;
        // The count of columns, the one column, an end mark, the one row, and another end mark.
        self.expect(1).await?;
        self.receive().await?;
        self.expect(END_MARK).await?;
        let row = self.receive().await?;
        let mut row = ParseBuf(&row);
        let value = row.checked_eat_lenenc_str().filter(|_| row.is_empty()).and_then(crate::model::parse);
        let value = value.ok_or_else(|| self.garbled())?;
        self.expect(END_MARK).await.map(|()| value)
    }

    async fn expect(&mut self, first_byte: u8) -> Result<()> {
        if self.receive().await?.first() == Some(&first_byte) { Ok(()) } else { Err(self.garbled()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn packets_of_any_length_arrive_whole_however_they_are_cut() {
        let short = [0, 1, Wire::LONG_PACKET - 1, Wire::LONG_PACKET, 0, 3 * READ_SIZE, 7];
        for (cut, lengths) in [(3, &short[..4]), (5000, &short), (1 << 20, &[FULL_FRAME, 2, FULL_FRAME + 1, 0])] {
            let wire = |socket| Wire::new(Box::new(socket), Side::Source, String::new(), Duration::MAX);
            let [mut sender, mut receiver] = <[_; 2]>::from(tokio::io::duplex(cut)).map(wire);
            let packets: Vec<Vec<u8>> = lengths.iter().map(|length| (0..251).cycle().take(*length).collect()).collect();
            let send = async {
                for packet in &packets {
                    sender.reply(packet).await.unwrap();
                }
            };
            let receive = async {
                for packet in &packets {
                    assert!(receiver.receive().await.unwrap() == packet, "{} bytes", packet.len());
                }
            };
            tokio::join!(send, receive);
        }
    }
}
