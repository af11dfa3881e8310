//! What PostgreSQL needs on both sides, as a source and as a sink.

pub mod catalog;
pub mod checksum;
mod connection;
mod connector;
pub mod dialect;
pub mod errors;
#[cfg(test)]
mod fuzz_tests;
mod login;
mod pooler;
pub mod schema;
pub mod settings;
pub mod sql;
pub mod types;
pub mod values;
pub mod wire;

pub use connection::{Connection, RowStream};
pub use connector::Connector;

use crate::model::{Instance, Result};
use crate::network::required_value;

pub const LOCK_TIMEOUT: &str = "55P03";

/// The database, and the microsecond at which its server started. A clone of the cluster has all ids in common with
/// it, and some clouds refuse the functions that read the log's position.
pub async fn instance(connection: &mut Connection) -> Result<Instance> {
    let name = connection.query("SELECT pg_postmaster_start_time() || ' ' || current_database()").await?;
    required_value(connection.server(), &name, 0).map(Instance::Named)
}

/// The cluster, the database, and the timeline, which rises when a standby is promoted.
pub async fn server_identity(connection: &mut Connection) -> Result<String> {
    let query = "SELECT concat_ws('/', system_identifier, current_database(), \
        CASE WHEN NOT pg_is_in_recovery() THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END) FROM pg_control_system()";
    Ok(connection.value(query).await?.unwrap_or_default())
}
