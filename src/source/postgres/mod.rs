//! PostgreSQL as a source, through logical replication.

mod catalog;
mod departure;
mod drift;
mod history;
mod lineage;
mod load;
mod log;
mod lookup;
mod positions;
mod preflight;
mod printing;
mod probe;
mod publication;
mod slot;
mod standby;
mod subscription;
mod tables;
mod views;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use self::positions::Cluster;
use self::probe::Sample;
use super::{ChangeLog, Source, SourceSession};
use crate::api::{ConnectionSpec, SecretStore};
use crate::model::{Position, Reason, Result};
use crate::network::Side;
use crate::postgres::{Connection, Connector, sql};

#[derive(Clone)]
pub struct PostgresSource {
    connector: Connector,
    slot: String,
    default_slot: String,
    publication: String,
    /// The publication is not the user's, so tables are added to it and dropped from it.
    owns_publication: bool,
}

struct Session {
    source: PostgresSource,
    connection: Connection,
    cluster: Option<Cluster>,
    in_transaction: bool,
    view_timeout: Duration,
    /// A position was given out inside the transaction, and may not be on disk.
    owes_flush: bool,
    sample: Option<Sample>,
}

impl PostgresSource {
    pub fn new(spec: ConnectionSpec, owner: &str, name: &str, secrets: Arc<dyn SecretStore>) -> Self {
        // Publications belong to a database, but slots to the whole server.
        let (stem, database) = (slot::default_name(owner, name), spec.database.as_deref().unwrap_or_default());
        let default_slot = format!("{stem}_{:08x}", crc32fast::hash(database.as_bytes()));
        // Never a name that the user may have given to a publication.
        let own = spec.slot.as_ref().map_or(stem, |slot| slot::default_name("slot", slot));
        Self {
            publication: spec.publication.clone().unwrap_or(own),
            owns_publication: spec.publication.is_none(),
            slot: spec.slot.clone().unwrap_or_else(|| default_slot.clone()),
            default_slot,
            connector: Connector::new(Side::Source, spec, secrets),
        }
    }

    /// Does by hand what `release_log` does.
    pub fn release_statements(&self) -> String {
        let slots = format!(
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {} OR slot_name ^@ '{}';",
            sql::text(&self.slot),
            slot::pin_prefix(&self.slot)
        );
        let publication = format!(" DROP PUBLICATION IF EXISTS {};", sql::name(&self.publication));
        if self.owns_publication { slots + &publication } else { slots }
    }

    async fn session(&self) -> Result<Session> {
        let connection = self.connector.connect("").await?;
        let source = self.clone();
        Ok(Session {
            source,
            connection,
            cluster: None,
            in_transaction: false,
            view_timeout: Duration::ZERO,
            owes_flush: false,
            sample: None,
        })
    }
}

pub fn left_behind(owner: &str, source: &str) -> String {
    let name = slot::default_name(owner, source);
    format!(
        "The source is not in the manifest, so its replication slot still keeps WAL. Unless the slot had a name of \
         your own, run this in its database:\n  SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots \
         WHERE database = current_database() AND slot_name ^@ '{name}'; DROP PUBLICATION IF EXISTS {name};"
    )
}

#[async_trait]
impl Source for PostgresSource {
    async fn connect(&self) -> Result<Box<dyn SourceSession>> {
        Ok(Box::new(self.session().await?))
    }

    async fn follow(&self, from: &Position, reader_id: u32) -> Result<Box<dyn ChangeLog>> {
        let (mut session, reader) = (self.session().await?, slot::reader_name(reader_id));
        let from = session.check_continuity(from, &[]).await?;
        session.free_slot(&reader).await?;
        log::follow(self, log::connect(self, &reader).await?, &self.slot, from).await
    }

    /// A slot has one reader, so this reads a copy of it, which ends with the connection.
    async fn review(&self, from: &Position) -> Result<Option<Box<dyn ChangeLog>>> {
        let Position::Wal(from) = from else { return Ok(None) };
        let mut wire = log::connect(self, "tablesync verify").await?;
        let copy = format!("tablesync_verify_{:016x}", fastrand::u64(..));
        let copied = wire.command(&slot::copy_statement(&self.slot, &copy, from.offset)).await;
        let confirmed = copied.map(|offset| crate::model::parse::<u64>(&offset));
        match confirmed {
            Ok(Some(confirmed)) if confirmed <= from.offset => log::follow(self, wire, &copy, *from).await.map(Some),
            Err(problem) if problem.reason != Reason::LogMisconfigured => Err(problem),
            // The slot has moved on, or the server has none to spare.
            _ => Ok(None),
        }
    }

    fn takes_subscriptions(&self) -> bool {
        true
    }
}
