//! Whether a server's log leads on from a checkpoint and, if not, why: purged, diverged, unrelated or behind.

use std::fmt::Display;

use super::binlog::seek;
use super::log_state::{self, GtidState};
use crate::model::{DomainSet, FilePosition, GtidSet, Position, Problem, Reason, Result};
use crate::mysql::{Connection, START_OVER, sql};

pub async fn check(connection: &mut Connection, checkpoint: &Position, views: &[Position]) -> Result<()> {
    let mut needed = checkpoint.clone();
    for view in views {
        needed.merge(view);
    }
    let mariadb = connection.flavor().mariadb;
    let fault = match (checkpoint, &needed) {
        (Position::File(checkpoint), Position::File(needed)) => {
            match (in_files(&log_state::files(connection).await?, checkpoint, needed), checkpoint.file.created) {
                (None, Some(created)) if created != seek::creation_time(connection, checkpoint).await? => {
                    Some(Fault::Reset(checkpoint.file.name.clone()))
                }
                (fault, _) => fault,
            }
        }
        (Position::Gtids(checkpoint), Position::Gtids(needed)) if !mariadb => {
            in_gtids(connection, checkpoint, needed).await?
        }
        (Position::Domains(checkpoint), Position::Domains(needed)) if mariadb => {
            in_domains(connection, checkpoint, needed).await?
        }
        _ => Some(Fault::Unrelated),
    };
    fault.map_or(Ok(()), |fault| Err(fault.explain(connection.server())))
}

enum Fault {
    Purged(String),
    /// The server lacks these transactions, and will never get them.
    Diverged(String),
    Behind(String),
    /// This file is a namesake of the one that was read.
    Reset(String),
    Unrelated,
    OtherServer,
    GtidsOff,
}

impl Fault {
    fn explain(self, server: &str) -> Problem {
        let diverged = |cause: String| Reason::LogDiverged.because(format!("{server} {cause}. {START_OVER}"));
        match self {
            Self::Purged(what) => Reason::LogPurged
                .because(format!("{server} has purged {what} from its binlog, which the sync needs. {START_OVER}")),
            Self::Behind(what) => Reason::SourceBehind.because(format!(
                "{server} does not yet have {what}, which the sync has seen. Let it catch up, or point the source at \
                 a server that has it"
            )),
            Self::Diverged(what) => diverged(format!("has diverged: it lacks {what}, which the sync has seen")),
            Self::Reset(file) => diverged(format!("has a binlog that was reset: {file} is not the file that was read")),
            Self::Unrelated => diverged("is unrelated: it shares no history with the server that was read".into()),
            Self::OtherServer => diverged("is not the server that was read, and failover needs GTIDs".into()),
            Self::GtidsOff => Reason::LogMisconfigured
                .because(format!("the sync follows GTIDs, but {server} has them off. Set gtid_mode to ON")),
        }
    }
}

/// A set can have any length, and a message must fit in a status.
fn brief(set: &impl Display) -> String {
    let text = set.to_string();
    text.get(..200).map_or(text.clone(), |start| format!("{start}..."))
}

fn in_files(files: &[FilePosition], checkpoint: &FilePosition, needed: &FilePosition) -> Option<Fault> {
    let own = files.iter().find(|end| end.file == checkpoint.file);
    if files.iter().any(|end| end.file.server != checkpoint.file.server) {
        Some(Fault::OtherServer)
    } else if own.is_none() && files.iter().any(|end| end.covers(checkpoint)) {
        Some(Fault::Purged(checkpoint.file.name.clone()))
    } else if own.is_none_or(|end| !end.covers(checkpoint)) {
        Some(Fault::Diverged(checkpoint.to_string()))
    } else {
        (!files.iter().any(|end| end.covers(needed))).then(|| Fault::Diverged(needed.to_string()))
    }
}

async fn in_gtids(connection: &mut Connection, checkpoint: &GtidSet, needed: &GtidSet) -> Result<Option<Fault>> {
    // The log is sent before the commit ends, so a checkpoint can hold transactions that are still owned.
    let GtidState { owned, executed: mut known, purged, is_on } = log_state::gtid_state(connection).await?;
    known.merge(&owned);
    let (lacking, lost) = (needed.without(&known), purged.without(checkpoint));
    Ok(if !is_on {
        Some(Fault::GtidsOff)
    } else if lacking.is_empty() {
        (!lost.is_empty()).then(|| Fault::Purged(brief(&lost)))
    } else {
        let identity = log_state::identity(connection).await?.replace('-', "");
        let lacks_its_own = lacking.origins().any(|(origin, _)| hex::encode(origin.uuid) == identity);
        Some(if lacks_its_own {
            Fault::Diverged(brief(&lacking))
        } else if may_catch_up(connection).await? {
            Fault::Behind(brief(&lacking))
        } else if lacking == *needed {
            Fault::Unrelated
        } else {
            Fault::Diverged(brief(&lacking))
        })
    })
}

async fn in_domains(connection: &mut Connection, checkpoint: &DomainSet, needed: &DomainSet) -> Result<Option<Fault>> {
    // The last transaction that each server wrote in each domain.
    let state = log_state::text(connection, "SELECT @@gtid_binlog_state").await?;
    let writers: Vec<_> =
        state.split(',').filter_map(DomainSet::parse).filter_map(|set| set.members().next()).collect();
    let end = DomainSet::parse(&state).ok_or_else(|| log_state::unreadable(connection, "gtid_binlog_state"))?;
    for gtid in checkpoint.members().chain(needed.members()) {
        let writer = writers.iter().find(|last| (last.domain, last.server) == (gtid.domain, gtid.server));
        if writer.is_none_or(|last| last.sequence < gtid.sequence) {
            let is_its_own = log_state::identity(connection).await? == gtid.server.to_string();
            return Ok(Some(if !is_its_own && !end.contains(gtid) && may_catch_up(connection).await? {
                Fault::Behind(gtid.to_string())
            } else if writer.is_none() && !is_its_own {
                Fault::Unrelated
            } else {
                Fault::Diverged(gtid.to_string())
            }));
        }
    }
    let oldest = oldest_domains(connection).await?;
    Ok((!checkpoint.covers(&oldest)).then(|| Fault::Purged(format!("everything up to {}", brief(&oldest)))))
}

/// The position at which MariaDB's oldest file starts.
async fn oldest_domains(connection: &mut Connection) -> Result<DomainSet> {
    let files = log_state::files(connection).await?;
    let oldest = files.first().ok_or_else(|| log_state::no_log(connection.server()))?;
    log_state::domains(connection, &format!("BINLOG_GTID_POS({}, 4)", sql::text(&oldest.file.name))).await
}

async fn may_catch_up(connection: &mut Connection) -> Result<bool> {
    let is_read_only = !matches!(log_state::text(connection, "SELECT @@read_only").await?.as_str(), "0" | "OFF");
    Ok(is_read_only || log_state::is_replica(connection).await? != Some(false))
}
