//! Places in the WAL, and when the transactions before one can be seen.

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::lineage::TREE;
use super::{Session, log, standby};
use crate::api::{StartAt, StopAt};
use crate::model::{Position, Problem, Reason, Result, Split, TableDefinition, TableName, WalPosition};
use crate::postgres::errors::START_OVER;
use crate::postgres::{self, sql};
use crate::source::Positions;
use crate::split::Subject;

/// As `l`, the locks of those who may have changed a table of this database, or its definition.
pub const WRITE_LOCKS: &str = "pg_locks l WHERE l.granted AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock') \
    AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// Whether the process `a` cannot be between the record of its commit and the moment at which others see it.
const IS_NOT_COMMITTING: &str = "(a.state LIKE 'idle%' OR a.wait_event_type = 'Lock' \
    OR a.wait_event ~ '^(ClientRead|PgSleep|DataFile|Buf)')";

#[derive(Clone, Copy)]
pub struct Cluster {
    system: i64,
    timeline: u32,
    page: u64,
    segment: u64,
}

impl Cluster {
    /// At the start of a page, the server's place for the next record lies behind the page's header. No record ends
    /// there, so the stream would never get to it.
    fn end_before(self, next_record: u64) -> WalPosition {
        let header = match (next_record % self.segment, next_record % self.page) {
            (40, _) => 40,
            (_, 24) => 24,
            _ => 0,
        };
        WalPosition { system: self.system, timeline: self.timeline, offset: next_record - header }
    }
}

impl Session {
    async fn cluster(&mut self) -> Result<Cluster> {
        if let Some(cluster) = self.cluster {
            return Ok(cluster);
        }
        let query = "SELECT system_identifier, CASE WHEN pg_is_in_recovery() THEN 0 \
            ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8 END, \
            current_setting('wal_block_size'), pg_size_bytes(current_setting('wal_segment_size')) FROM pg_control_system()";
        let facts = self.connection.query(query).await?;
        let cluster = facts.rows().find_map(|row| {
            Some(Cluster {
                system: row.parse(0)?,
                timeline: row.parse(1)?,
                page: row.parse(2)?,
                segment: row.parse(3)?,
            })
        });
        self.cluster = cluster;
        cluster.ok_or_else(no_position)
    }

    async fn is_standby(&mut self) -> Result<bool> {
        Ok(self.cluster().await?.timeline == standby::NO_TIMELINE)
    }

    /// The stream reads only what is on disk, and a crash would hand out the offsets after that once more. So the
    /// log is flushed, at once or at the end of the transaction.
    pub async fn end_of_log(&mut self) -> Result<WalPosition> {
        let cluster = self.cluster().await?;
        if cluster.timeline == standby::NO_TIMELINE {
            let offset = self.replay().await?.done;
            return Ok(WalPosition { system: cluster.system, timeline: cluster.timeline, offset });
        }
        let offsets =
            self.connection.query("SELECT pg_current_wal_insert_lsn() - '0/0', pg_current_wal_flush_lsn() - '0/0'");
        let offsets = offsets.await?.rows().find_map(|row| Some((row.parse(0)?, row.parse::<u64>(1)?)));
        let (inserted, flushed) = offsets.ok_or_else(no_position)?;
        let end = cluster.end_before(inserted);
        self.owes_flush |= flushed < end.offset;
        if !self.in_transaction {
            self.flush().await?;
        }
        Ok(end)
    }

    async fn end_with_timeline(&mut self) -> Result<WalPosition> {
        let end = self.end_of_log().await?;
        let timeline =
            if end.timeline == standby::NO_TIMELINE { self.replayed_timeline().await? } else { end.timeline };
        Ok(WalPosition { timeline, ..end })
    }

    /// Holds every transaction that a read so far could see.
    pub async fn end_of_visible(&mut self) -> Result<WalPosition> {
        if self.is_standby().await? {
            self.await_record_in_hand().await?;
        }
        self.end_of_log().await
    }

    async fn flush(&mut self) -> Result<()> {
        if std::mem::take(&mut self.owes_flush) {
            self.connection.execute("SELECT pg_logical_emit_message(true, 'tablesync', '')").await?;
        }
        Ok(())
    }

    pub async fn end_transaction(&mut self) -> Result<()> {
        self.in_transaction = false;
        self.connection.execute("COMMIT").await?;
        self.flush().await
    }

    /// Gives the checkpoint as this server knows it.
    pub async fn check_continuity(&mut self, checkpoint: &Position, views: &[Position]) -> Result<WalPosition> {
        let diverged = |cause: &str| {
            Reason::LogDiverged
                .because(format!("{cause}. Point the source at the server that it was. Or else: {START_OVER}"))
        };
        let (end, mut history) = (self.end_with_timeline().await?, None);
        let (mut offsets, mut followed) = (Vec::new(), None);
        for position in [checkpoint].into_iter().chain(views) {
            let mut position = match position {
                Position::Wal(position) if position.system == end.system => *position,
                _ => return Err(diverged("the source is another cluster than the one that the sync has read")),
            };
            if position.timeline == standby::NO_TIMELINE {
                position.timeline = followed.unwrap_or(end.timeline);
            }
            followed.get_or_insert(position.timeline);
            if (position.timeline, position.offset) > (end.timeline, end.offset) && self.is_standby().await? {
                return Err(standby::behind());
            }
            if position.timeline < end.timeline && history.is_none() {
                let mut wire = log::connect(&self.source, "tablesync").await?;
                history = Some(forks(&wire.command(&format!("TIMELINE_HISTORY {}", end.timeline)).await?));
            }
            let fork = history.as_ref().and_then(|forks| forks.get(&position.timeline).copied());
            if (position.timeline == end.timeline)
                .then_some(end.offset)
                .or(fork)
                .is_none_or(|last| position.offset > last)
            {
                return Err(diverged(&format!("the source lacks changes up to {position}, which the sink may have")));
            }
            offsets.push(position.offset);
        }
        let (name, from) = (self.source.slot.clone(), WalPosition { offset: offsets[0], ..end });
        let fault = match self.slot().await?.filter(|slot| slot.is_suitable) {
            None => "is gone",
            Some(slot) if slot.is_lost => {
                "has lost its WAL, for max_slot_wal_keep_size, a timeout or a standby's conflict"
            }
            Some(slot) if slot.confirmed.is_none_or(|confirmed| confirmed > from.offset) => {
                "has been read by another, or the sink was restored"
            }
            Some(_) if !self.has_publication().await? => "has lost its publication",
            Some(_) => return Ok(from),
        };
        Err(Reason::LogPurged
            .because(format!("the replication slot {name} {fault}, so changes since {from} are lost. {START_OVER}")))
    }

    /// Returns once a new snapshot has all that the position holds of the table, or of any.
    pub async fn await_position(&mut self, position: &Position, table: Option<&TableDefinition>) -> Result<()> {
        match position {
            Position::Wal(position) if self.is_standby().await? => self.await_replay(position.offset).await,
            _ => self.await_commits(table).await,
        }
    }

    /// Waits until each transaction that has changed the table, or any, has ended or is seen not to be committing.
    /// A commit is in the log before it is visible, and for long while it waits for a standby.
    async fn await_commits(&mut self, table: Option<&TableDefinition>) -> Result<()> {
        let of_table = table.and_then(|table| table.lineage.as_ref()).map_or(String::new(), |lineage| {
            format!("AND l.relation IN (SELECT t.oid FROM pg_class c, LATERAL (SELECT t.oid FROM {TREE}) t WHERE c.oid = {})", lineage.id)
        });
        // A prepared transaction has no process but the one that finishes it.
        let query = format!(
            "SELECT DISTINCT l.virtualtransaction, l.pid FROM {WRITE_LOCKS} {of_table} AND EXISTS (\
             SELECT FROM pg_stat_activity a WHERE {IS_NOT_COMMITTING} IS NOT TRUE AND a.pid <> pg_backend_pid() AND \
             COALESCE(a.pid = l.pid, a.query ~* 'commit\\s+prepared|^<insufficient'))"
        );
        let deadline = Instant::now() + Duration::from_secs(if table.is_none() { 1 } else { 5 });
        let (mut awaited, mut pause) = (None::<HashMap<String, String>>, Duration::from_millis(1));
        loop {
            let mut found: HashMap<_, _> =
                self.connection.query(&query).await?.rows().map(|row| (row.text(0), row.text(1))).collect();
            found.retain(|transaction, _| awaited.as_ref().is_none_or(|awaited| awaited.contains_key(transaction)));
            let Some(process) = found.values().next() else { return Ok(()) };
            if Instant::now() > deadline {
                return Err(Reason::Contention.because(format!(
                    "waiting for process {process} of the source to commit. If it is idle, grant the user pg_read_all_stats"
                )));
            }
            tokio::time::sleep(pause).await;
            (awaited, pause) = (Some(found), (pause * 2).min(Duration::from_millis(100)));
        }
    }

    /// Waits until a transaction that is in the log is visible, if it may have altered a table. Those that altered the
    /// same table before it were visible by the time that it got its lock.
    pub async fn await_alterations(&mut self, transaction: u32) -> Result<()> {
        let query = format!(
            "SELECT 1 FROM pg_locks WHERE granted GROUP BY virtualtransaction HAVING bool_or(mode = 'AccessExclusiveLock') \
             AND bool_or(transactionid = '{transaction}' AND mode = 'ExclusiveLock')"
        );
        let (deadline, mut pause) = (Instant::now() + Duration::from_secs(2), Duration::from_millis(1));
        while !self.connection.query(&query).await?.is_empty() {
            if Instant::now() > deadline {
                return Err(Reason::Contention.because(format!(
                    "transaction {transaction} of the source has altered a table, and waits for a standby to commit"
                )));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
        Ok(())
    }
}

pub fn no_position() -> Problem {
    Reason::UnsupportedServer.because("the source does not say where its log ends. Use PostgreSQL 14 to 18")
}

fn offset_of(lsn: &str) -> Option<u64> {
    let (high, low) = lsn.split_once('/')?;
    Some(u64::from_str_radix(high, 16).ok()? << 32 | u64::from_str_radix(low, 16).ok()?)
}

/// From a timeline's history, the offset at which each of its ancestors was left.
fn forks(history: &[u8]) -> HashMap<u32, u64> {
    let fork = |line: &str| {
        let mut fields = line.split_whitespace();
        Some((fields.next()?.parse().ok()?, offset_of(fields.next()?)?))
    };
    String::from_utf8_lossy(history).lines().filter_map(fork).collect()
}

#[async_trait]
impl Positions for Session {
    async fn server_identity(&mut self) -> Result<String> {
        postgres::server_identity(&mut self.connection).await
    }

    /// A standby follows a failover, or is promoted, with no break in its stream. So the checkpoint may have passed the
    /// fork under the old timeline. Only the process that sent it is known to have had that history.
    async fn carry_over(&mut self, former_server: &str, checkpoint: &mut Position) -> Result<()> {
        if let Position::Wal(checkpoint) = checkpoint
            && postgres::was_standby(&mut self.connection, former_server).await?
        {
            checkpoint.timeline = self.end_with_timeline().await?.timeline;
        }
        Ok(())
    }

    /// A slot and a publication that the user has made are read from where the slot stands.
    async fn start_position(&mut self, start: &StartAt) -> Result<Position> {
        let end = self.end_with_timeline().await?;
        if let Some(lsn) = &start.lsn {
            let invalid = || Reason::InvalidSpec.because("startAt.lsn is no LSN. Write it like 16/B374D848");
            return Ok(Position::Wal(WalPosition { offset: offset_of(lsn).ok_or_else(invalid)?, ..end }));
        }
        let confirmed = self.slot().await?.and_then(|slot| slot.confirmed).filter(|_| !self.source.owns_publication);
        Ok(Position::Wal(WalPosition { offset: confirmed.unwrap_or(end.offset), ..end }))
    }

    async fn stop_position(&mut self, _: &StopAt, _: &Position) -> Result<Position> {
        Err(Reason::InvalidSpec.because("stopAt is for mysql only. Remove it"))
    }

    async fn check_resume(&mut self, checkpoint: &Position, views: &[Position]) -> Result<()> {
        self.check_continuity(checkpoint, views).await.map(drop)
    }

    async fn current_position(&mut self, _: &Position) -> Result<Position> {
        self.end_of_log().await.map(Position::Wal)
    }

    async fn covering_position(&mut self, _: &Position) -> Result<Position> {
        self.end_of_visible().await.map(Position::Wal)
    }

    async fn await_visible(&mut self, position: &Position, split: Option<(Subject<'_>, &Split)>) -> Result<()> {
        self.await_position(position, split.map(|(subject, _)| subject.table)).await
    }

    async fn freeze(&mut self, table: &TableName, _: &Position) -> Result<Position> {
        let (table, timeout) = (sql::table(table), self.connection.timeout().as_millis());
        self.in_transaction = true;
        self.connection
            .execute(format!(
                "BEGIN; SET LOCAL lock_timeout = '1s'; SET LOCAL idle_in_transaction_session_timeout = {timeout}; \
                 LOCK TABLE {table} IN SHARE MODE"
            ))
            .await?;
        self.end_of_log().await.map(Position::Wal)
    }

    async fn thaw(&mut self) -> Result<()> {
        self.end_transaction().await
    }
}
