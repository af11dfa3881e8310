//! The protocol's messages, and the order in which they answer a query.
//!
//! No driver is used. `sqlx` has no replication, trusts the public authorities beside the one that it is given, and
//! refuses passwords that the server takes. So queries and the log share one login.

use bytes::{Buf, Bytes, BytesMut};
use futures::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use super::errors::ServerError;
use crate::model::{Problem, Reason, Result, RowBatch};
use crate::network::{Side, Socket, broken, unreachable};

const BUFFER_SIZE: usize = 1 << 17;
/// The server neither sends nor takes a longer message.
const LONGEST_MESSAGE: usize = (1 << 30) - 2;
const TERMINATE: [u8; 5] = [b'X', 0, 0, 0, 4];

pub struct Wire {
    pub input: Input,
    pub output: Output,
    /// The id of the server's process.
    pub process: i32,
    pub(super) major_version: u32,
    pub(super) is_sql_ascii: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Ready,
    /// Until all is sent, a call that is cancelled spoils the connection.
    Sending,
    /// The last answer has not been read to its end.
    Answering,
}

pub struct Input {
    socket: ReadHalf<Box<dyn Socket>>,
    buffer: BytesMut,
    /// Reads like `the source at db:5432`.
    pub side: Side,
    pub server: String,
    /// What the last query failed with.
    pub(super) last_error: Option<ServerError>,
}

pub struct Output(WriteHalf<Box<dyn Socket>>);

/// A part of the answer to a query.
pub(super) enum Answer {
    Row(Bytes),
    /// A statement has ended, having matched so many rows.
    Done(u64),
    /// The query has ended, or has started to stream the log.
    End,
}

impl Input {
    /// The next message's tag and body, if all of it has arrived. An error message is an error.
    pub fn arrived(&mut self) -> Result<Option<(u8, Bytes)>> {
        match self.take_message()? {
            Some((b'E', body)) => {
                let error = ServerError::parse(&body).ok_or_else(|| self.garbled())?;
                Err(self.last_error.insert(error).explain(self.side, &self.server))
            }
            message => Ok(message),
        }
    }

    fn take_message(&mut self) -> Result<Option<(u8, Bytes)>> {
        let [tag, a, b, c, d, ..] = self.buffer[..] else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if !(4..=LONGEST_MESSAGE + 4).contains(&length) {
            return Err(self.garbled());
        }
        if self.buffer.len() <= length {
            self.buffer.reserve(length + 1 - self.buffer.len());
            return Ok(None);
        }
        self.buffer.advance(5);
        Ok(Some((tag, self.buffer.split_to(length - 4).freeze())))
    }

    /// Waits for more bytes. A call that is cancelled loses nothing.
    pub async fn fill(&mut self) -> Result<()> {
        if self.buffer.capacity() - self.buffer.len() < BUFFER_SIZE / 8 {
            self.buffer.reserve(BUFFER_SIZE);
        }
        match self.socket.read_buf(&mut self.buffer).await {
            Ok(0) => Err(unreachable(&self.server, "it closed the connection")),
            Ok(_) => Ok(()),
            Err(cause) => Err(broken(&self.server, &cause)),
        }
    }

    pub(super) async fn receive(&mut self) -> Result<(u8, Bytes)> {
        loop {
            match self.arrived()? {
                Some(message) => return Ok(message),
                None => self.fill().await?,
            }
        }
    }

    pub(super) fn garbled(&self) -> Problem {
        unreachable(&self.server, "it does not speak PostgreSQL's protocol")
    }
}

impl Output {
    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> std::io::Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.0.write_all(&message).await?;
        self.0.flush().await
    }
}

impl Wire {
    pub(super) fn new(socket: Box<dyn Socket>, side: Side, server: &str) -> Self {
        let (socket, output) = tokio::io::split(socket);
        let input = Input { socket, buffer: BytesMut::new(), side, server: server.into(), last_error: None };
        Self { input, output: Output(output), process: 0, major_version: 0, is_sql_ascii: false, state: State::Ready }
    }

    pub(super) async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        self.output.send(write).await.map_err(|cause| broken(&self.input.server, &cause))
    }

    /// Sends a query, once the rest of the last answer is out of the way.
    pub(super) async fn ask(&mut self, sql: &str) -> Result<()> {
        self.input.last_error = None;
        if sql.len() >= LONGEST_MESSAGE - 4 || memchr::memchr(0, sql.as_bytes()).is_some() {
            let server = &self.input.server;
            return Err(Reason::ValueRejected
                .because(format!("{server} takes no statement of 1 GB, or with a NUL. Change the row in the source")));
        }
        while self.state != State::Ready {
            if self.state == State::Sending {
                return Err(unreachable(&self.input.server, "an earlier statement was cut short"));
            }
            match self.input.take_message()? {
                Some((b'Z', _)) => self.state = State::Ready,
                Some(_) => {}
                None => self.input.fill().await?,
            }
        }
        self.state = State::Sending;
        self.send(|out| postgres_protocol::message::frontend::query(sql, out)).await?;
        self.state = State::Answering;
        Ok(())
    }

    /// An error ends the query, with all of its statements.
    pub(super) async fn next_answer(&mut self) -> Result<Answer> {
        while self.state == State::Answering {
            match self.input.receive().await? {
                (b'D', row) => return Ok(Answer::Row(row)),
                (b'C', tag) => return count_of(&tag).map(Answer::Done).ok_or_else(|| self.input.garbled()),
                (b'Z' | b'W', _) => self.state = State::Ready,
                // Descriptions of rows, an empty statement, notices, changed settings, notifications, and the request
                // for a COPY's input, which has been sent already.
                (b'T' | b'I' | b'N' | b'S' | b'A' | b'G', _) => {}
                _ => return Err(self.input.garbled()),
            }
        }
        Ok(Answer::End)
    }

    /// Gives the rows of the last statement, and the number that it matched.
    pub async fn run(&mut self, sql: &str) -> Result<(RowBatch, u64)> {
        let mut results = Vec::new();
        self.script(sql, &[], &mut results).await?;
        Ok(results.pop().unwrap_or((RowBatch::new(0), 0)))
    }

    /// Adds the same for each statement. `input` is for a `COPY ... FROM STDIN` among them.
    pub(super) async fn script(&mut self, sql: &str, input: &[u8], results: &mut Vec<(RowBatch, u64)>) -> Result<()> {
        self.ask(sql).await?;
        if !input.is_empty() {
            self.send_input(input).await?;
        }
        let mut rows = RowBatch::new(0);
        loop {
            match self.next_answer().await? {
                Answer::Row(row) => self.push_row(&mut rows, &row, |_, text, out| out.extend_from_slice(text))?,
                Answer::Done(count) => results.push((std::mem::replace(&mut rows, RowBatch::new(0)), count)),
                Answer::End => return Ok(()),
            }
        }
    }

    /// An empty batch takes the row's width. `write` appends what is kept of a value that is not NULL.
    pub(super) fn push_row(
        &self,
        batch: &mut RowBatch,
        mut row: &[u8],
        write: impl Fn(usize, &[u8], &mut Vec<u8>),
    ) -> Result<()> {
        let mut push = || {
            let width = usize::from(row.try_get_u16().ok()?);
            if batch.is_empty() {
                *batch = RowBatch::new(width);
            }
            for column in 0..width {
                match row.try_get_i32().ok()? {
                    -1 => batch.push(None),
                    length => {
                        let text = row.split_off(..usize::try_from(length).ok()?)?;
                        batch.push_with(|out| write(column, text, out));
                    }
                }
            }
            (width == batch.width() && row.is_empty()).then_some(())
        };
        push().ok_or_else(|| self.input.garbled())
    }

    /// It does not wait to be asked, which spares a round trip. A server that has failed before or inside the COPY
    /// drops what is still sent.
    async fn send_input(&mut self, data: &[u8]) -> Result<()> {
        self.state = State::Sending;
        let write = async {
            for part in data.chunks(1 << 18) {
                let [.., high, middle, low] = (part.len() + 4).to_be_bytes();
                self.output.0.write_all_buf(&mut Buf::chain(&[b'd', 0, high, middle, low][..], part)).await?;
            }
            self.output.0.write_all(&[b'c', 0, 0, 0, 4]).await?;
            self.output.0.flush().await
        };
        write.await.map_err(|cause| broken(&self.input.server, &cause))?;
        self.state = State::Answering;
        Ok(())
    }

    /// Runs one command until it ends or starts to stream, and gives the last value of its last row.
    pub async fn command(&mut self, command: &str) -> Result<Bytes> {
        let (rows, _) = self.run(command).await?;
        let value = rows.rows().next_back().and_then(|row| row.values().last().flatten());
        Ok(value.map_or_else(Bytes::new, Bytes::copy_from_slice))
    }

    /// Without it, the server may log a lost connection.
    pub(super) fn say_goodbye(&mut self) {
        if self.state == State::Ready {
            self.output.0.write_all(&TERMINATE).now_or_never();
        }
    }

    /// Returns once the server has hung up, and so has freed what the connection took.
    pub(super) async fn close(mut self) {
        self.say_goodbye();
        while self.input.fill().await.is_ok() {}
    }
}

/// From a tag like `INSERT 0 5`. That of a statement which counts no rows ends in a word.
fn count_of(tag: &[u8]) -> Option<u64> {
    match tag.strip_suffix(&[0])?.rsplit(|byte| *byte == b' ').next()? {
        word if word.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_') => Some(0),
        number => crate::model::parse(number),
    }
}
