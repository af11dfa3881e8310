//! What a server says of its log.

use crate::model::{DomainSet, FilePosition, GtidSet, Problem, Reason, Result};
use crate::mysql::{Connection, Flavor};

/// Where the first event of a file starts.
pub const FIRST_OFFSET: u64 = 4;

pub fn identity_query(flavor: Flavor) -> &'static str {
    if flavor.mariadb { "SELECT @@server_id" } else { "SELECT @@server_uuid" }
}

pub async fn identity(connection: &mut Connection) -> Result<String> {
    text(connection, identity_query(connection.flavor())).await
}

pub async fn text(connection: &mut Connection, sql: &str) -> Result<String> {
    Ok(connection.value(sql).await?.unwrap_or_default())
}

pub async fn has_gtids(connection: &mut Connection) -> Result<bool> {
    Ok(connection.flavor().mariadb || text(connection, "SELECT @@global.gtid_mode").await? == "ON")
}

pub async fn gtids(connection: &mut Connection, variable: &str) -> Result<GtidSet> {
    let text = text(connection, &format!("SELECT @@global.{variable}")).await?;
    GtidSet::parse(&text).ok_or_else(|| unreadable(connection, variable))
}

/// What MySQL says of its GTIDs at one time.
pub struct GtidState {
    /// Read before `executed`. A commit moves from this set to that, so it is in one of them.
    pub owned: GtidSet,
    pub executed: GtidSet,
    pub purged: GtidSet,
    pub is_on: bool,
}

pub async fn gtid_state(connection: &mut Connection) -> Result<GtidState> {
    let query = "SET @owned = @@global.gtid_owned; \
        SELECT @owned, @@global.gtid_executed, @@global.gtid_purged, @@global.gtid_mode";
    let found = connection.query(query).await?;
    let state = found.rows().next().and_then(|row| {
        let set = |column| GtidSet::parse(&row.text(column));
        Some(GtidState { owned: set(0)?, executed: set(1)?, purged: set(2)?, is_on: row.text(3) == "ON" })
    });
    state.ok_or_else(|| unreadable(connection, "its GTIDs"))
}

pub async fn domains(connection: &mut Connection, expression: &str) -> Result<DomainSet> {
    let text = text(connection, &format!("SELECT {expression}")).await?;
    DomainSet::parse(&text).ok_or_else(|| unreadable(connection, expression))
}

pub fn unreadable(connection: &Connection, what: &str) -> Problem {
    let server = connection.server();
    Reason::UnsupportedServer.because(format!("{server} gives {what} in an unknown form. Use a supported version"))
}

/// The end of each file, oldest first.
pub async fn files(connection: &mut Connection) -> Result<Vec<FilePosition>> {
    places(connection, "SHOW BINARY LOGS").await
}

/// The end of the log. It can be ahead of what readers see, never behind.
pub async fn end(connection: &mut Connection) -> Result<FilePosition> {
    places(connection, status_query(connection.flavor())).await?.pop().ok_or_else(|| no_log(connection.server()))
}

pub fn status_query(flavor: Flavor) -> &'static str {
    if flavor.is_mysql_since((8, 2, 0)) { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }
}

async fn places(connection: &mut Connection, sql: &str) -> Result<Vec<FilePosition>> {
    let [server, rows] = connection.query_all([identity_query(connection.flavor()), sql]).await?;
    let server = server.rows().next().map(|row| row.text(0)).unwrap_or_default();
    let places = rows.rows().map(|row| Some(FilePosition::new(&server, row.text(0), row.parse(1)?)));
    places.collect::<Option<_>>().ok_or_else(|| unreadable(connection, "the size of its binlog"))
}

pub fn no_log(server: &str) -> Problem {
    Reason::LogMisconfigured
        .because(format!("log_bin is off on {server}. Set log_bin and server_id in its configuration, and restart it"))
}

/// Gives a row for each primary that the server is a replica of.
pub fn channels_query(flavor: Flavor) -> &'static str {
    match flavor {
        _ if flavor.mariadb => "SHOW ALL SLAVES STATUS",
        _ if flavor.is_mysql_since((8, 0, 22)) => "SHOW REPLICA STATUS",
        _ => "SHOW SLAVE STATUS",
    }
}

/// Whether the server is set up to receive transactions from another. `None` if it is receiving none now, and
/// the user may not ask for more.
pub async fn is_replica(connection: &mut Connection) -> Result<Option<bool>> {
    match connection.query(channels_query(connection.flavor())).await {
        Ok(channels) => Ok(Some(!channels.is_empty())),
        Err(problem) if problem.reason == Reason::MissingPrivilege => {
            let running = connection.query("SHOW GLOBAL STATUS LIKE 'Slaves_running'").await?;
            Ok(running.rows().any(|row| row.text(1) != "0").then_some(true))
        }
        Err(problem) => Err(problem),
    }
}
