//! Reads rows by key.

use async_trait::async_trait;

use super::Session;
use crate::model::{Checksum, ChecksumRequest, Column, Position, Result, Row, RowBatch, TableDefinition};
use crate::mysql::dialect::MYSQL;
use crate::mysql::{checksum, sql};
use crate::source::{Lookup, Positions};
use crate::split::{Select, Subject};

/// With many more keys in a condition, the optimizer gives up on the index.
const KEYS_PER_STATEMENT: usize = 500;

fn select_by_key(Subject { table, key, .. }: Subject<'_>, keys: &[Row<'_>], wanted: &[bool]) -> Result<Vec<u8>> {
    let mut query = (Select::all(MYSQL, table).page_sql(wanted, None) + " AND ").into_bytes();
    let columns: Vec<_> = key.iter().map(|position| &table.columns[*position]).collect();
    sql::has_values(&mut query, &columns, keys).map(|()| query)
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
        let table = subject.table;
        let leads = |name: &str| table.position(name).is_some_and(|position| subject.key.contains(&position));
        let is_indexed = table.indexes.iter().any(|index| index.parts.first().is_some_and(|part| leads(&part.column)));
        // Nothing says when a file position is visible, but a locking read waits for the commits in flight.
        let locks = is_indexed && matches!(position, Some(Position::File(_)));
        if let Some(position) = position.filter(|_| !locks) {
            self.await_visible(position, None).await?;
        }
        let mut found = RowBatch::new(table.columns.len());
        // With no index each statement scans the table, so there are few of them.
        for keys in keys.chunks(if is_indexed { KEYS_PER_STATEMENT } else { 20 * KEYS_PER_STATEMENT }) {
            let mut query = select_by_key(subject, keys, wanted)?;
            query.extend(if locks { " LOCK IN SHARE MODE" } else { "" }.as_bytes());
            self.connection.read(query).await?.rows().for_each(|row| found.push_row(row));
        }
        Ok(found)
    }

    async fn look_up_any(&mut self, subject: Subject<'_>, key: Row<'_>, wanted: &[bool]) -> Result<RowBatch> {
        self.connection.read([&select_by_key(subject, &[key], wanted)?[..], b" LIMIT 1"].concat()).await
    }

    async fn checksum(
        &mut self,
        table: &TableDefinition,
        columns: &[&Column],
        request: ChecksumRequest<'_>,
    ) -> Result<Option<Checksum>> {
        let condition = Select::all(MYSQL, table).split(request.split)?.condition();
        checksum(&mut self.connection, columns, &format!("{} WHERE {condition}", sql::table(&table.name)), request)
            .await
    }

    async fn has_duplicates(&mut self, subject: Subject<'_>) -> Result<bool> {
        Ok(!self.connection.query(Select::all(MYSQL, subject.table).duplicates_sql(subject.key)).await?.is_empty())
    }
}
