//! One connection: text queries in, bytes out, and no wait without end.

use std::collections::HashMap;
use std::time::Duration;

use super::Connector;
use super::errors::ServerError;
use super::wire::{Answer, Wire};
use crate::model::{Result, RowBatch};
use crate::network::{first_value, unreachable};

/// Preparing takes a round trip, which only a query that is used more often than this wins back.
const RARE_USES: u32 = 8;

pub struct Connection {
    wire: Wire,
    watchdog: Watchdog,
    /// For each query that may be prepared, its number and how often it was asked for.
    uses: HashMap<String, (usize, u32)>,
}

impl Connection {
    pub(super) fn new(wire: Wire, connector: Connector) -> Self {
        let watchdog = Watchdog { process: wire.process, server: wire.input.server.clone(), connector };
        Self { wire, watchdog, uses: HashMap::new() }
    }

    pub fn major_version(&self) -> u32 {
        self.wire.major_version
    }

    pub fn stores_any_bytes(&self) -> bool {
        self.wire.is_sql_ascii
    }

    /// Reads like `the source at db:5432`.
    pub fn server(&self) -> &str {
        &self.watchdog.server
    }

    pub fn timeout(&self) -> Duration {
        self.watchdog.connector.timeout()
    }

    /// Runs one or more statements in one round trip, and gives the rows of the last as the server prints them. With
    /// no rows, the batch has no width.
    pub async fn query(&mut self, sql: impl Into<String> + Send) -> Result<RowBatch> {
        Ok(self.watchdog.guard(self.wire.run(&sql.into())).await?.0)
    }

    /// The rows of each statement, and the number that it matched.
    pub async fn results(&mut self, sql: String) -> Result<Vec<(RowBatch, u64)>> {
        let (results, outcome) = self.script(&sql, &[]).await;
        outcome.map(|()| results)
    }

    /// The same up to the first error. `input` is for a `COPY ... FROM STDIN` among the statements.
    pub async fn script(&mut self, sql: &str, input: &[u8]) -> (Vec<(RowBatch, u64)>, Result<()>) {
        let mut results = Vec::new();
        let outcome = self.watchdog.guard(self.wire.script(sql, input, &mut results)).await;
        (results, outcome)
    }

    /// The name to execute a query by, once it has been asked for often. A large query of the catalog takes several
    /// times longer to plan than to run.
    pub async fn prepare_if_frequent(&mut self, query: &str) -> Result<Option<String>> {
        let unused = (self.uses.len(), 0);
        let (number, uses) = *self.uses.get(query).unwrap_or(&unused);
        let name = format!("tablesync_{number}");
        if uses == RARE_USES {
            self.execute(format!("PREPARE {name} AS {query}")).await?;
        }
        self.uses.insert(query.into(), (number, uses.saturating_add(1)));
        Ok((uses >= RARE_USES).then_some(name))
    }

    /// The server then rolls back, and all later calls fail.
    pub fn hang_up(&mut self) {
        self.wire = Wire::new(Box::new(tokio::io::empty()), self.wire.input.side, &self.watchdog.server);
    }

    /// If the server refused the last query.
    pub fn last_error(&self) -> Option<&ServerError> {
        self.wire.input.last_error.as_ref()
    }

    /// The first value of the first row.
    pub async fn value<T: std::str::FromStr>(&mut self, sql: impl Into<String> + Send) -> Result<Option<T>> {
        let rows = self.query(sql).await?;
        first_value(self.server(), &rows, 0)
    }

    /// Gives the number of rows that the last statement matched.
    pub async fn execute(&mut self, sql: impl Into<String> + Send) -> Result<u64> {
        Ok(self.watchdog.guard(self.wire.run(&sql.into())).await?.1)
    }

    /// Starts one query whose result may be of any size. Read it to its end, or drop the connection.
    pub fn stream(&mut self, sql: String) -> RowStream<'_> {
        RowStream { connection: self, unsent: Some(sql) }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.wire.say_goodbye();
    }
}

pub struct RowStream<'a> {
    connection: &'a mut Connection,
    unsent: Option<String>,
}

impl RowStream<'_> {
    /// The next rows, up to the first that reaches either limit. Empty at the end. `write` appends what is kept of
    /// a value that is not NULL, given its column.
    pub async fn next_batch(
        &mut self,
        max_rows: usize,
        max_bytes: usize,
        write: impl Fn(usize, &[u8], &mut Vec<u8>) + Send + Sync,
    ) -> Result<RowBatch> {
        let (Connection { wire, watchdog, .. }, unsent) = (&mut *self.connection, self.unsent.take());
        let read = async {
            if let Some(sql) = unsent {
                wire.ask(&sql).await?;
            }
            let mut batch = RowBatch::new(0);
            while batch.len() < max_rows && batch.size() < max_bytes {
                match wire.next_answer().await? {
                    Answer::Row(row) => wire.push_row(&mut batch, &row, &write)?,
                    Answer::Done(_) => {}
                    Answer::End => break,
                }
            }
            Ok(batch)
        };
        watchdog.guard(read).await
    }
}

struct Watchdog {
    process: i32,
    server: String,
    connector: Connector,
}

impl Watchdog {
    async fn guard<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.connector.found_dead(self.process) => Err(unreachable(&self.server, "the connection fell silent")),
        }
    }
}
