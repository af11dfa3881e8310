//! The one place where an error of PostgreSQL gets its reason and its remedy.
//!
//! An error that passes gets a transient reason, and one that belongs to a table's rows a reason that holds the table.
//! Any other is `QueryFailed`, which the engine tries again before it holds a table.

use crate::model::{Problem, Reason};
use crate::network::{Side, duplicate, no_spare_connection, short_of_resources, unreachable};

/// The remedy when the slot no longer leads on from the checkpoint.
pub const START_OVER: &str = "Raise the spec.resync revision of all the source's tables to copy them again";

/// An error as the server gave it. Only the main message is kept, since the details quote rows.
pub struct ServerError {
    /// The SQLSTATE.
    pub code: String,
    pub constraint: Option<String>,
    pub table: Option<String>,
    pub message: String,
    /// The server's function that raised it.
    routine: String,
}

impl ServerError {
    pub(super) fn parse(fields: &[u8]) -> Option<Self> {
        let field = |name| {
            let text = fields.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[name]));
            text.map(|text| String::from_utf8_lossy(text).into_owned())
        };
        Some(Self {
            code: field(b'C').filter(|code| code.len() == 5)?,
            constraint: field(b'n'),
            table: field(b't'),
            message: field(b'M')?,
            routine: field(b'R').unwrap_or_default(),
        })
    }

    /// `server` reads like `the source at db:5432`.
    pub(super) fn explain(&self, side: Side, server: &str) -> Problem {
        // All limits of the configuration have one code.
        if self.code == "53400" && self.routine.starts_with("ReplicationSlot") {
            return Reason::LogMisconfigured.because(format!(
                "{server} says: {}. Raise max_replication_slots, or drop a slot that is not used",
                self.message
            ));
        }
        refusal(side, server, &self.code, &self.message)
    }
}

fn refusal(side: Side, server: &str, code: &str, message: &str) -> Problem {
    match (code, code.get(..2).unwrap_or_default()) {
        (_, "28") => Reason::AccessDenied.because(format!(
            "{server} refused the login ({message}). Correct the username and password in the Secret, or pg_hba.conf"
        )),
        ("3D000", _) => {
            Reason::InvalidSpec.because(format!("{server} says: {message}. Create it, or correct database"))
        }
        ("42501", _) => Reason::MissingPrivilege
            .because(format!("{server} denied access ({message}). Grant that privilege to the user")),
        ("53300", _) => no_spare_connection(server, message),
        ("55P03" | "55006" | "57014" | "25P02" | "72000", _) | (_, "40") => {
            Reason::Contention.because(format!("{server} is busy ({message}); trying again"))
        }
        ("25P03" | "25P04", _) | (_, "08" | "57") => unreachable(server, message),
        ("42P01" | "3F000", _) => {
            Reason::TableNotFound.because(format!("{server} says: {message}. Create it, or correct the name"))
        }
        ("42703", _) => Reason::SchemaChanged.because(format!("{server} says: {message}. The table has changed")),
        ("53400", _) => Reason::QueryFailed.because(format!("{server} says: {message}. Raise that limit for the user")),
        ("25006", _) => Reason::SinkMisconfigured
            .because(format!("{server} takes no writes ({message}). Point the sync at the primary")),
        ("53100", _) if side == Side::Sink => {
            Reason::SinkMisconfigured.because(format!("{server} is full ({message}). Give it more space"))
        }
        (_, "53") => short_of_resources(server, message),
        ("23505", _) => duplicate(server),
        (_, "23" | "54") => Reason::ValueRejected
            .because(format!("{server} rejected a row ({message}). Change the target, or the row in the source")),
        ("22021" | "22P05", _) if side == Side::Source => Reason::ValueRejected.because(format!(
            "{server} met text that has no form in UTF8 (error {code}). A database in SQL_ASCII stores any bytes. \
             Correct the value, or leave its column out"
        )),
        // These messages quote row values or the statement.
        ("42601", _) | (_, "22" | "P0") => Reason::ValueRejected
            .because(format!("{server} rejected a value (error {code}). Make the target column fit the source's")),
        _ => Reason::QueryFailed.because(format!("{server} gave error {code} ({message}). Mend that on the server")),
    }
}
