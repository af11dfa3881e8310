//! What is wrong with the server or the user's grants. Writes nothing.

use super::Session;
use crate::model::{Problem, Reason, Result};
use crate::postgres::sql;

/// For following the log: a condition that must hold, and what to say otherwise.
const REQUIREMENTS: [(&str, Reason, &str); 5] = [
    ("NOT pg_is_in_recovery()", Reason::LogMisconfigured, "the source is a standby. Point the sync at the primary"),
    (
        "current_setting('wal_level') = 'logical'",
        Reason::LogMisconfigured,
        "the source's wal_level is not logical. Set it, and restart the server",
    ),
    (
        "current_setting('synchronous_standby_names') !~ '[*]'",
        Reason::LogMisconfigured,
        "synchronous_standby_names has *, so the source's commits would wait for this sync. Name the standbys",
    ),
    (
        "EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication) \
         OR rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER'))",
        Reason::AccessDenied,
        "the user may not read the source's log. Run ALTER ROLE ... REPLICATION",
    ),
    (
        "current_setting('max_slot_wal_keep_size') <> '-1'",
        Reason::UnboundedRetention,
        "the source keeps WAL for a stopped sync until its disk is full. Set max_slot_wal_keep_size",
    ),
];

impl Session {
    pub async fn server_problems(&mut self, follows_log: bool) -> Result<Vec<Problem>> {
        if self.connection.major_version() < 14 {
            return Ok(vec![Reason::UnsupportedServer.because("the source is older than PostgreSQL 14. Upgrade it")]);
        }
        if !follows_log {
            return Ok(Vec::new());
        }
        let conditions = REQUIREMENTS.map(|(condition, ..)| condition).join(", ");
        let answers = self.connection.query(format!("SELECT {conditions}")).await?;
        let unmet = REQUIREMENTS.iter().enumerate().filter(|(at, _)| answers.rows().any(|row| row.text(*at) != "t"));
        let mut problems: Vec<_> = unmet.map(|(_, (_, reason, message))| reason.because(*message)).collect();
        problems.extend(self.slot_problem().await?);
        problems.extend(self.abandoned_slot().await?);
        problems.extend(self.publication_problem().await?);
        Ok(problems)
    }

    async fn slot_problem(&mut self) -> Result<Option<Problem>> {
        let has_room = "SELECT count(*) < current_setting('max_replication_slots')::int FROM pg_replication_slots";
        let name = self.source.slot.clone();
        let message = match self.slot().await? {
            Some(slot) if !slot.is_suitable => {
                format!("the slot {name} is not for pgoutput in this database. Name another")
            }
            None if self.connection.value(has_room).await? != Some('t') => {
                "the source has no replication slot to spare. Raise max_replication_slots, or drop one that is not used"
                    .into()
            }
            _ => return Ok(None),
        };
        Ok(Some(Reason::LogMisconfigured.because(message)))
    }

    async fn abandoned_slot(&mut self) -> Result<Option<Problem>> {
        let name = sql::text(&self.source.default_slot);
        let query = format!("SELECT 1 FROM pg_replication_slots WHERE slot_name = {name} AND NOT active");
        let is_left = self.source.slot != self.source.default_slot && !self.connection.query(query).await?.is_empty();
        let message =
            format!("a slot that this sync no longer reads keeps WAL. Run: SELECT pg_drop_replication_slot({name})");
        Ok(is_left.then(|| Reason::UnboundedRetention.because(message)))
    }

    async fn publication_problem(&mut self) -> Result<Option<Problem>> {
        let may_create = "SELECT has_database_privilege(current_database(), 'CREATE')";
        Ok(if self.has_publication().await? {
            None
        } else if self.source.owns_publication {
            (self.connection.value(may_create).await? != Some('t')).then(|| {
                Reason::AccessDenied.because(
                    "the user may not create a publication. Grant it CREATE on the database, or name a publication \
                     of your own in postgres.publication",
                )
            })
        } else {
            let name = &self.source.publication;
            Some(
                Reason::LogMisconfigured
                    .because(format!("the source has no publication {name}. Create it, or correct the name")),
            )
        })
    }
}
