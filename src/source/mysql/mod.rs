//! MySQL and MariaDB as a source.

mod binlog;
mod bounds;
mod catalog;
mod continuity;
mod foreign_keys;
mod log_state;
mod lookup;
mod positions;
pub mod predicate;
mod preflight;
mod probe;
mod query_facts;
mod select;
mod statistics;
mod views;

use std::sync::Arc;

use async_trait::async_trait;

pub use self::log_state::identity as server_identity;
use super::{ChangeLog, Source, SourceSession};
use crate::api::{ConnectionSpec, SecretStore};
use crate::model::{Position, Result};
use crate::mysql::{Connection, Connector};

/// No `sql_mode`, so that CHAR is not padded and backslashes escape. Results come back unconverted. A slow sink makes
/// the server wait to write, which must not end the connection.
const SESSION: &str = "SET sql_mode = '', time_zone = '+00:00', character_set_results = NULL, autocommit = 1, \
    net_write_timeout = 3600, wait_timeout = 28800, sql_select_limit = 18446744073709551615, sql_big_selects = 1; \
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ";

pub struct MySqlSource {
    connector: Connector,
}

impl MySqlSource {
    pub fn new(spec: ConnectionSpec, secrets: Arc<dyn SecretStore>) -> Self {
        Self { connector: Connector::new("source", spec, secrets) }
    }
}

struct Session {
    connection: Connection,
    /// The table that the open view has pinned, and its indexes.
    pinned: Option<(crate::model::TableName, Vec<crate::split::AccessPath>)>,
}

#[async_trait]
impl Source for MySqlSource {
    async fn connect(&self) -> Result<Box<dyn SourceSession>> {
        Ok(Box::new(Session { connection: self.connector.connect(SESSION).await?, pinned: None }))
    }

    async fn follow(&self, from: &Position, reader_id: u32) -> Result<Box<dyn ChangeLog>> {
        let mut connection = self.connector.connect(SESSION).await?;
        continuity::check(&mut connection, from, &[]).await?;
        binlog::follow(&mut connection, from, reader_id).await
    }

    fn hides_cascades(&self) -> bool {
        true
    }
}

impl super::Subscription for Session {}
