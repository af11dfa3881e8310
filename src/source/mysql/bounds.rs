//! `startAt` and `stopAt` as positions. A sync uses GTIDs wherever the server has them, so that it can fail over.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::binlog::seek::{self, Boundary};
use super::log_state;
use crate::api::{StartAt, StartKind, StopAt, StopKind};
use crate::model::{DomainSet, FilePosition, GtidSet, Position, Problem, Reason, Result};
use crate::mysql::Connection;

pub async fn start(connection: &mut Connection, start: &StartAt) -> Result<Position> {
    let end = log_state::end(connection).await?;
    let has_gtids = log_state::has_gtids(connection).await?;
    let boundary = match start.kind {
        StartKind::Latest if connection.flavor().mariadb => {
            return log_state::domains(connection, "@@gtid_binlog_pos").await.map(Position::Domains);
        }
        StartKind::Latest if has_gtids => {
            return log_state::gtids(connection, "gtid_executed").await.map(Position::Gtids);
        }
        StartKind::Latest => return Ok(Position::File(end)),
        StartKind::GtidSet if has_gtids => return gtid_set(connection, "startAt", start.gtid_set.as_deref()),
        StartKind::GtidSet => {
            return Err(invalid("startAt names GTIDs, but gtid_mode is not ON. Set it to ON, or use FilePosition"));
        }
        StartKind::Lsn => return Err(invalid("startAt with an LSN is for postgres only. Use GTIDSet or FilePosition")),
        StartKind::Earliest => {
            let files = log_state::files(connection).await?;
            seek::first_transaction(connection, files.first().unwrap_or(&end), |_, _| true).await?
        }
        StartKind::FilePosition => {
            let place = place(&end, "startAt", start.file.as_deref(), start.position)?;
            at_start_of_transaction(connection, &place).await?
        }
        StartKind::Time => {
            let time = start.time.as_ref().ok_or_else(|| invalid("startAt needs a time. Add it"))?;
            at_time(connection, time.0.into()).await?
        }
    };
    match boundary.gtids {
        Some(gtids) if has_gtids => with_purged(connection, gtids).await,
        _ => Ok(Position::File(boundary.place)),
    }
}

pub async fn stop(connection: &mut Connection, stop: &StopAt, like: &Position) -> Result<Position> {
    let is_by_file = matches!(like, Position::File(_));
    if stop.kind == StopKind::GtidSet {
        if is_by_file {
            return Err(invalid("stopAt names GTIDs, but the sync began without them. Use FilePosition"));
        }
        return gtid_set(connection, "stopAt", stop.gtid_set.as_deref());
    }
    let end = log_state::end(connection).await?;
    let place = place(&end, "stopAt", stop.file.as_deref(), stop.position)?;
    if is_by_file {
        return Ok(Position::File(place));
    }
    let use_gtids =
        || invalid(&format!("the sync follows GTIDs, and stopAt {place} is not in the binlog. Use GTIDSet"));
    // A place that has been purged lies before all that the sync can still read, as does the oldest file's start.
    let files = log_state::files(connection).await?;
    let file = files.iter().find(|end| end.covers(&place)).ok_or_else(use_gtids)?;
    let boundary = seek::first_transaction(connection, file, |start, _| start.covers(&place)).await?;
    boundary.gtids.ok_or_else(use_gtids)
}

fn invalid(message: &str) -> Problem {
    Reason::InvalidSpec.because(message)
}

fn gtid_set(connection: &Connection, field: &str, text: Option<&str>) -> Result<Position> {
    let (set, example) = if connection.flavor().mariadb {
        (text.and_then(DomainSet::parse).map(Position::Domains), "0-1-42")
    } else {
        (text.and_then(GtidSet::parse).map(Position::Gtids), "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-42")
    };
    set.ok_or_else(|| {
        invalid(&format!("{field}.gtidSet is no GTID set of this server's kind. Write it like {example}"))
    })
}

fn place(end: &FilePosition, field: &str, file: Option<&str>, offset: Option<u64>) -> Result<FilePosition> {
    let place = FilePosition::new(&end.file.server, file.unwrap_or_default(), offset.unwrap_or_default());
    let stem = |place: &FilePosition| place.file.name.rsplit_once('.').map(|(stem, _)| stem.to_owned());
    if place.file.number().is_none() || stem(&place) != stem(end) {
        return Err(invalid(&format!("{field}.file is no name of a binlog file. Write it like {}", end.file.name)));
    }
    Ok(place)
}

async fn at_start_of_transaction(connection: &mut Connection, place: &FilePosition) -> Result<Boundary> {
    let files = log_state::files(connection).await?;
    let Some(file_end) = files.iter().find(|end| end.file == place.file && end.covers(place)) else {
        let is_purged = files.first().is_some_and(|oldest| oldest.covers(place));
        return Err(if is_purged { Reason::LogPurged } else { Reason::InvalidSpec }
            .because(format!("startAt {place} is not in the binlog. Pick a place that SHOW BINARY LOGS lists")));
    };
    let boundary = seek::first_transaction(connection, file_end, |start, _| start.covers(place)).await?;
    if boundary.last_end.as_ref().is_some_and(|end| !place.covers(end)) {
        return Err(invalid(&format!(
            "startAt {place} is inside a transaction. The next starts at {}",
            boundary.place
        )));
    }
    Ok(boundary)
}

async fn at_time(connection: &mut Connection, time: SystemTime) -> Result<Boundary> {
    if time > SystemTime::now() {
        return Err(Reason::SourceBehind.because("startAt.time has not come yet. Wait, or pick an earlier time"));
    }
    // Files tell their age in whole seconds.
    let before = time - Duration::from_secs(1);
    let files = log_state::files(connection).await?;
    for (index, file) in files.iter().enumerate().rev() {
        let created = UNIX_EPOCH + Duration::from_secs(seek::creation_time(connection, file).await?.into());
        if created <= before || index == 0 && (created <= time || file.file.number() == Some(1)) {
            return seek::first_transaction(connection, file, |_, committed| committed >= time).await;
        }
    }
    Err(Reason::LogPurged.because("startAt.time is before the oldest binlog file. Pick a later time, or Earliest"))
}

/// The log does not show the GTIDs that a server got from a dump.
async fn with_purged(connection: &mut Connection, mut position: Position) -> Result<Position> {
    if let Position::Gtids(set) = &mut position {
        set.merge(&log_state::gtids(connection, "gtid_purged").await?);
    }
    Ok(position)
}
