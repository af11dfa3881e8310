//! The replication slot, which makes the source keep the log that the sink lacks.

use std::time::Duration;

use tokio::time::Instant;

use super::Session;
use crate::model::{Reason, Result};
use crate::postgres::sql;

pub struct Slot {
    /// It is logical, of this database, for pgoutput, and no standby's copy of the primary's.
    pub is_suitable: bool,
    /// The server has given up keeping its log.
    pub is_lost: bool,
    /// Nothing before this offset can be read again. Absent while it is being created.
    pub confirmed: Option<u64>,
    pub retained: u64,
    /// The id and the name of the process that reads it.
    holder: Option<(i32, String)>,
}

impl Slot {
    pub fn is_read(&self) -> bool {
        self.holder.is_some()
    }
}

/// The checksum keeps apart the names that are cut or have the same letters.
pub fn default_name(owner: &str, source: &str) -> String {
    let full = format!("{owner}/{source}");
    let letters = full.replace(|it: char| !it.is_ascii_lowercase() && !it.is_ascii_digit(), "_");
    format!("tablesync_{letters:.35}_{:08x}", crc32fast::hash(full.as_bytes()))
}

pub fn reader_name(reader_id: u32) -> String {
    format!("tablesync {reader_id}")
}

/// A pin is a copy of the slot that nobody reads. Its name starts so, and ends in the time at which it expires.
pub fn pin_prefix(slot: &str) -> String {
    format!("tablesync_cutover_{:08x}_", crc32fast::hash(slot.as_bytes()))
}

/// Makes a temporary copy of the slot, or of its pin if only that reaches back to `from`. Gives the offset from which
/// the copy can be read.
pub fn copy_statement(slot: &str, copy: &str, from: u64) -> String {
    format!(
        "SELECT c.lsn - '0/0' FROM (SELECT slot_name FROM pg_replication_slots WHERE (slot_name = {} OR slot_name ^@ '{}') \
         AND wal_status <> 'lost' AND confirmed_flush_lsn - '0/0' <= {from} ORDER BY confirmed_flush_lsn DESC LIMIT 1) s, \
         pg_copy_logical_replication_slot(s.slot_name, {}, true) c",
        sql::text(slot),
        pin_prefix(slot),
        sql::text(copy)
    )
}

impl Session {
    pub async fn slot(&mut self) -> Result<Option<Slot>> {
        let query = format!(
            "SELECT (s.plugin = 'pgoutput' AND s.database = current_database() AND NOT s.temporary \
             AND NOT (pg_is_in_recovery() AND to_jsonb(s) @> '{{\"synced\": true}}')), \
             s.wal_status = 'lost' OR to_json(s) ->> 'invalidation_reason' IS NOT NULL, s.confirmed_flush_lsn - '0/0', \
             CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - s.restart_lsn, \
             s.active_pid, \
             (SELECT application_name FROM pg_stat_activity WHERE pid = s.active_pid) \
             FROM pg_replication_slots s WHERE s.slot_name = {}",
            sql::text(&self.source.slot)
        );
        Ok(self.connection.query(query).await?.rows().next().map(|row| Slot {
            is_suitable: row.text(0) == "t",
            is_lost: row.text(1) == "t",
            confirmed: row.parse(2),
            retained: row.parse(3).unwrap_or(0),
            holder: row.parse(4).map(|process| (process, row.text(5))),
        }))
    }

    /// A slot that is lost is made anew.
    pub async fn create_slot(&mut self, has_new_publication: bool) -> Result<()> {
        let name = sql::text(&self.source.slot);
        let creation = match self.slot().await? {
            Some(slot) if slot.is_suitable && !slot.is_lost => {
                if !has_new_publication {
                    return Ok(());
                }
                // Creating a slot waits for the open transactions, in whose eyes the publication does not exist.
                let probe = sql::text(&format!("tablesync_wait_{:016x}", fastrand::u64(..)));
                format!(
                    "SELECT pg_drop_replication_slot(slot_name) FROM pg_create_logical_replication_slot({probe}, 'pgoutput', true)"
                )
            }
            _ => {
                self.drop_slot().await?;
                if self.is_in_recovery().await? {
                    let creation = format!("SELECT pg_create_logical_replication_slot({name}, 'pgoutput')");
                    return self.create_slot_on_standby(&creation).await;
                }
                // From 17 on, standbys can keep a copy for after a failover.
                let failover = if self.connection.major_version() >= 17 { ", failover => true" } else { "" };
                format!("SELECT pg_create_logical_replication_slot({name}, 'pgoutput'{failover})")
            }
        };
        let timeout = self.connection.timeout().as_millis();
        match self.connection.execute(format!("SET LOCAL lock_timeout = {timeout}; {creation}")).await {
            Err(problem) if problem.reason == Reason::Contention => Err(Reason::SourceBehind.because(
                "the replication slot cannot be created until the source's open transactions end. Look for an old \
                 one in pg_stat_activity or pg_prepared_xacts",
            )),
            outcome => outcome.map(drop),
        }
    }

    /// False if the server has no slot to spare.
    pub async fn create_pin(&mut self) -> Result<bool> {
        let (slot, prefix) = (sql::text(&self.source.slot), pin_prefix(&self.source.slot));
        let name = format!("'{prefix}' || extract(epoch FROM now() + interval '1 hour')::bigint");
        match self
            .connection
            .execute(format!("SELECT pg_copy_logical_replication_slot({slot}, ({name})::name, false)"))
            .await
        {
            Err(problem) if problem.reason == Reason::LogMisconfigured => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// `condition` may use `expiry`, in seconds since 1970.
    pub async fn drop_pins(&mut self, condition: &str) -> Result<()> {
        let statement = format!(
            "SELECT pg_drop_replication_slot(slot_name) FROM (SELECT slot_name, substring(slot_name FROM '^{}([0-9]+)$')::bigint \
             FROM pg_replication_slots) pins (slot_name, expiry) WHERE expiry IS NOT NULL AND {condition}",
            pin_prefix(&self.source.slot)
        );
        self.connection.execute(statement).await.map(drop)
    }

    /// Leaves alone a slot that cannot be ours.
    pub async fn drop_slot(&mut self) -> Result<()> {
        if self.slot().await?.is_some_and(|slot| slot.is_suitable) {
            self.await_free_slot(|_| false).await?;
            self.connection
                .execute(format!("SELECT pg_drop_replication_slot({})", sql::text(&self.source.slot)))
                .await?;
        }
        Ok(())
    }

    /// Ends a connection of this reader's that the server still takes for alive.
    pub async fn free_slot(&mut self, reader: &str) -> Result<()> {
        self.await_free_slot(|holder| holder == reader).await
    }

    async fn await_free_slot(&mut self, may_end: impl Fn(&str) -> bool + Send + Sync) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(2);
        while let Some((process, holder)) = self.slot().await?.and_then(|slot| slot.holder) {
            if Instant::now() > deadline {
                return Err(Reason::Contention.because(format!(
                    "process {process} of the source reads the slot {}. Stop it, or name another slot",
                    self.source.slot
                )));
            }
            if may_end(&holder) {
                self.connection.execute(format!("SELECT pg_terminate_backend({process})")).await?;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}
