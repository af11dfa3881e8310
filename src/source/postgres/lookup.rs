//! Reads rows by key.

use std::time::Duration;

use async_trait::async_trait;

use super::Session;
use crate::model::{Checksum, ChecksumRequest, Column, Key, Position, Reason, Result, Row, RowBatch, TableDefinition};
use crate::postgres::dialect::{POSTGRES, rows_of};
use crate::postgres::{LOCK_TIMEOUT, checksum, sql, values};
use crate::source::Lookup;
use crate::split::{Select, Subject};

/// The server nests one condition in the next for each key of several columns.
const TUPLES_AT_ONCE: usize = 500;

impl Session {
    /// The query's rows in canonical form.
    pub async fn read(&mut self, query: String, columns: &[&Column]) -> Result<RowBatch> {
        let convert = |at: usize, text: &[u8], out: &mut Vec<u8>| values::canonical(&columns[at].kind, text, out);
        self.connection.stream(query).next_batch(usize::MAX, usize::MAX, convert).await
    }

    async fn read_by_key(
        &mut self,
        Subject { table, key, .. }: Subject<'_>,
        keys: &[Row<'_>],
        wanted: &[bool],
        settings: &str,
    ) -> Result<RowBatch> {
        let columns: Vec<_> = table.columns.iter().collect();
        let select = Select::all(POSTGRES, table);
        let names = select.list(&key.iter().map(|at| columns[*at]).collect::<Vec<_>>());
        let head = format!("{settings}{} AND ({names}) IN", select.page_sql(wanted, None));
        let tuple = |row: &Row<'_>| {
            let literal = |(at, value): (&usize, Option<&[u8]>)| {
                value.map_or("NULL".into(), |it| values::literal(&columns[*at].kind, it))
            };
            format!("({})", key.iter().zip(row.values()).map(literal).collect::<Vec<_>>().join(", "))
        };
        let mut found = RowBatch::new(columns.len());
        for keys in keys.chunks(if key.len() == 1 { 20 * TUPLES_AT_ONCE } else { TUPLES_AT_ONCE }) {
            let query = format!("{head} ({})", keys.iter().map(tuple).collect::<Vec<_>>().join(", "));
            self.read(query, &columns).await?.rows().for_each(|row| found.push_row(row));
        }
        Ok(found)
    }

    pub async fn keys(&mut self, query: String, columns: &[&Column]) -> Result<Vec<Key>> {
        Ok(self.read(query, columns).await?.rows().map(|row| row.key(0..columns.len())).collect())
    }
}

#[async_trait]
impl Lookup for Session {
    async fn look_up(
        &mut self,
        subject: Subject<'_>,
        keys: &[Row<'_>],
        wanted: &[bool],
        position: Option<&Position>,
    ) -> Result<RowBatch> {
        if let Some(position) = position {
            self.await_position(position, Some(subject.table)).await?;
        }
        self.read_by_key(subject, keys, wanted, "").await
    }

    async fn look_up_briefly(
        &mut self,
        subject: Subject<'_>,
        keys: &[Row<'_>],
        wanted: &[bool],
        position: &Position,
        lock_wait: Duration,
    ) -> Result<RowBatch> {
        self.await_position(position, Some(subject.table)).await?;
        let settings = format!("SET LOCAL lock_timeout = {}; ", lock_wait.as_millis());
        match self.read_by_key(subject, keys, wanted, &settings).await {
            Err(_) if self.connection.last_error().is_some_and(|error| error.code == LOCK_TIMEOUT) => {
                Err(Reason::QueryFailed.because(
                    "the stream must read values that the log leaves out, and another session keeps the table locked \
                     in the source. The table comes back by itself once that ends",
                ))
            }
            found => found,
        }
    }

    async fn checksum(
        &mut self,
        table: &TableDefinition,
        columns: &[&Column],
        request: ChecksumRequest<'_>,
    ) -> Result<Option<Checksum>> {
        let from =
            format!("{} WHERE {}", rows_of(table), Select::all(POSTGRES, table).split(request.split)?.condition());
        let columns = columns.iter().map(|column| (sql::name(&column.name), &column.kind));
        let answer = self.connection.query(checksum::query(columns, &from, request)).await?;
        checksum::read(self.connection.server(), &answer)
    }

    async fn has_duplicates(&mut self, Subject { table, key, .. }: Subject<'_>) -> Result<bool> {
        Ok(!self.connection.query(Select::all(POSTGRES, table).duplicates_sql(key)).await?.is_empty())
    }
}
