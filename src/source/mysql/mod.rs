//! MySQL and MariaDB as a source.

mod binlog;
mod bounds;
mod catalog;
mod continuity;
mod departure;
mod foreign_keys;
mod indexes;
mod load;
mod log_state;
mod lookup;
mod positions;
mod preflight;
mod probe;
mod query_facts;
mod statistics;
mod views;

use std::sync::Arc;

use async_trait::async_trait;

use super::{ChangeLog, Source, SourceSession};
use crate::api::{ConnectionSpec, SecretStore};
use crate::model::{GtidSet, Instance, Position, Result};
use crate::mysql::{Connection, Connector};
use crate::network::Side;

pub struct MySqlSource {
    connector: Connector,
}

impl MySqlSource {
    pub fn new(spec: ConnectionSpec, secrets: Arc<dyn SecretStore>) -> Self {
        Self { connector: Connector::new(Side::Source, spec, secrets) }
    }
}

struct Session {
    connection: Connection,
    /// The table that the open view has pinned, and its indexes.
    pinned: Option<(crate::model::TableName, Vec<crate::split::AccessPath>)>,
    /// As `current_position` last read it. A claim's watermark is mostly just that, and so known to be visible.
    executed: Option<GtidSet>,
}

#[async_trait]
impl Source for MySqlSource {
    async fn connect(&self) -> Result<Box<dyn SourceSession>> {
        Ok(Box::new(Session { connection: self.connector.connect("").await?, pinned: None, executed: None }))
    }

    async fn follow(&self, from: &Position, reader_id: u32) -> Result<Box<dyn ChangeLog>> {
        let mut connection = self.connector.connect("").await?;
        continuity::check(&mut connection, from, &[]).await?;
        binlog::follow(&mut connection, from, reader_id).await
    }

    fn hides_cascades(&self) -> bool {
        true
    }
}

#[async_trait]
impl super::Site for Session {
    async fn instance(&mut self) -> Result<Instance> {
        self.connection.instance().await
    }
}

impl super::Subscription for Session {}
