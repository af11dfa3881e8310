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

const AS_STANDBY: &str = "' standby since ' || extract(epoch FROM pg_postmaster_start_time())";

/// The cluster, the database, and the timeline, which rises when a standby is promoted. A standby shows a new timeline
/// only from its next restartpoint on, and is also known by its process.
pub async fn server_identity(connection: &mut Connection) -> Result<String> {
    let query = format!(
        "SELECT concat_ws('/', system_identifier, current_database(), CASE WHEN pg_is_in_recovery() \
         THEN (SELECT timeline_id FROM pg_control_checkpoint()) || {AS_STANDBY} \
         ELSE left(pg_walfile_name(pg_current_wal_lsn()), 8) END) FROM pg_control_system()"
    );
    Ok(connection.value(query).await?.unwrap_or_default())
}

/// Whether this server process has had that identity, as a standby.
pub async fn was_standby(connection: &mut Connection, identity: &str) -> Result<bool> {
    if !identity.contains(" standby since ") {
        return Ok(false);
    }
    Ok(connection.value::<String>(format!("SELECT {AS_STANDBY}")).await?.is_some_and(|own| identity.ends_with(&own)))
}
