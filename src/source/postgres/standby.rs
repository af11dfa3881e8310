//! A standby as the source. Its log ends where its replay stands, and the stream reads no further than that.

use std::time::Duration;

use tokio::time::Instant;

use super::positions::no_position;
use super::{Session, log};
use crate::model::{Problem, Reason, Result};
use crate::postgres::errors::START_OVER;

/// Of the positions that a standby gives in SQL, which does not tell its timeline. Only the checkpoint has a real one.
pub const NO_TIMELINE: u32 = 0;

/// A replay that stays before the next record for so long is paused or delayed, and in the middle of none.
const LONGEST_RECORD: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Replay {
    pub done: u64,
    /// Absent where the log comes from an archive.
    received: Option<u64>,
}

pub fn behind() -> Problem {
    Reason::SourceBehind.because(format!(
        "the source is a standby that lacks changes which the sink has. Let it catch up. If it never will: {START_OVER}"
    ))
}

impl Session {
    pub async fn replayed_timeline(&self) -> Result<u32> {
        let (system, _) = log::connect(&self.source, "tablesync").await?.run("IDENTIFY_SYSTEM").await?;
        system.rows().find_map(|row| row.parse(1)).ok_or_else(no_position)
    }

    pub async fn replay(&mut self) -> Result<Replay> {
        let query = "SELECT pg_last_wal_replay_lsn() - '0/0', pg_last_wal_receive_lsn() - '0/0', pg_is_in_recovery()";
        let facts = self.connection.query(query).await?;
        let row = facts.rows().next().ok_or_else(no_position)?;
        if row.text(2) != "t" {
            return Err(Reason::Contention.because("the source has been promoted; connecting again"));
        }
        Ok(Replay { done: row.parse(0).ok_or_else(no_position)?, received: row.parse(1) })
    }

    /// A commit is visible a moment before the replay is said to have passed it.
    pub async fn await_record_in_hand(&mut self) -> Result<()> {
        let (first, deadline) = (self.replay().await?, Instant::now() + LONGEST_RECORD);
        while first.received != Some(first.done) && Instant::now() < deadline && self.replay().await?.done == first.done
        {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    /// A standby that has restarted goes through some of its log again.
    pub async fn await_replay(&mut self, offset: u64) -> Result<()> {
        let deadline = Instant::now() + LONGEST_WAIT;
        while self.replay().await?.done < offset {
            if Instant::now() > deadline {
                return Err(behind());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn is_in_recovery(&mut self) -> Result<bool> {
        Ok(self.connection.value("SELECT pg_is_in_recovery()").await? == Some('t'))
    }

    /// What keeps the sync from following this server, if it is a standby.
    pub async fn standby_problem(&mut self) -> Result<Option<Problem>> {
        let fault = if self.connection.major_version() < 16 {
            "the source is a standby, which PostgreSQL can decode only from 16 on. Point the sync at the primary"
        } else if self.source.owns_publication {
            "the source is a standby, where the sync cannot keep a publication. Point the sync at the primary, or \
             create one there and name it in postgres.publication"
        } else {
            return Ok(None);
        };
        Ok(self.is_in_recovery().await?.then(|| Reason::LogMisconfigured.because(fault)))
    }

    /// A busy primary logs its open transactions every 15 seconds, and an idle one never.
    pub async fn create_slot_on_standby(&mut self, creation: &str) -> Result<()> {
        const REMEDY: &str = "If the primary is idle, run there: SELECT pg_log_standby_snapshot()";
        tracing::info!("creating the slot on a standby, which waits for its primary. {REMEDY}");
        match self.connection.execute(format!("SET LOCAL statement_timeout = '40s'; {creation}")).await {
            Err(problem) if problem.reason == Reason::Contention => Err(Reason::SourceBehind.because(format!(
                "the standby cannot create the replication slot until the primary's open transactions end, and it has \
                 logged that. {REMEDY}"
            ))),
            outcome => outcome.map(drop),
        }
    }
}
