//! PostgreSQL as the server that an application leaves.

use async_trait::async_trait;

use super::positions::WRITE_LOCKS;
use super::{Session, slot};
use crate::model::{Result, Schema, TableName};
use crate::source::Departure;

#[async_trait]
impl Departure for Session {
    async fn is_replica(&mut self) -> Result<bool> {
        self.is_in_recovery().await
    }

    async fn schema(&mut self, names: &[TableName]) -> Result<Schema> {
        crate::postgres::schema::read(&mut self.connection, names).await
    }

    async fn tables_in_use(&mut self) -> Result<Vec<TableName>> {
        let query = format!(
            "SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
             WHERE c.oid IN (SELECT COALESCE(pg_partition_root(l.relation)::oid, l.relation) FROM {WRITE_LOCKS} \
             AND l.mode = 'RowExclusiveLock')"
        );
        Ok(self.connection.query(query).await?.rows().map(|row| TableName::new(row.text(0), row.text(1))).collect())
    }

    async fn pin_log(&mut self) -> Result<bool> {
        self.drop_pins("TRUE").await?;
        self.create_pin().await
    }

    async fn end_reader(&mut self, reader_id: u32) -> Result<()> {
        self.free_slot(&slot::reader_name(reader_id)).await
    }
}
