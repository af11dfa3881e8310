//! MySQL as the server that an application leaves.

use async_trait::async_trait;

use super::Session;
use crate::model::{Problem, Result, Row, Schema, Severity, TableName};
use crate::source::Departure;

#[async_trait]
impl Departure for Session {
    async fn schema(&mut self, names: &[TableName]) -> Result<Schema> {
        crate::mysql::schema::read(&mut self.connection, names).await
    }

    /// MariaDB tells only a user who may monitor it.
    async fn is_replica(&mut self) -> Result<bool> {
        let channels = self.connection.query(super::log_state::channels_query(self.connection.flavor())).await;
        // A member of a group has channels for the group's own work.
        let is_own = |row: Row<'_>| row.values().flatten().any(|value| value.starts_with(b"group_replication_"));
        Ok(Problem::keep_to_table(channels)?.is_ok_and(|channels| !channels.rows().all(is_own)))
    }

    /// Only MySQL 8 records these locks by default, and to read them takes a grant.
    async fn tables_in_use(&mut self) -> Result<Vec<TableName>> {
        let query = "SELECT OBJECT_SCHEMA, OBJECT_NAME FROM performance_schema.metadata_locks \
            WHERE OBJECT_TYPE = 'TABLE' AND LOCK_TYPE LIKE 'SHARED\\_WRITE%'";
        match self.connection.query(query).await {
            Err(problem) if problem.severity() == Severity::Table => Ok(Vec::new()),
            found => Ok(found?.rows().map(|row| TableName::new(row.text(0), row.text(1))).collect()),
        }
    }
}
