//! Reads the workers' logs for holds and new copies, since either would hide a lost change.

use std::collections::BTreeMap;

use crate::support::Process;

#[derive(Default)]
pub struct Audit {
    /// The new copies that the manual still calls for in this round, by table.
    allowed: BTreeMap<String, u32>,
    /// A table that the round gives cause to hold.
    may_hold: Option<String>,
    /// How much of the present worker's log has been read.
    read: usize,
    /// What has happened in this round, for the message of a failure.
    story: String,
    pub copies: u64,
}

impl Audit {
    pub fn begin_round(&mut self, title: &str) {
        self.allowed.clear();
        self.may_hold = None;
        self.story.clear();
        self.note(title);
    }

    pub fn note(&mut self, event: &str) {
        self.story.extend([">>> ", event, "\n"]);
    }

    pub fn story(&self) -> &str {
        &self.story
    }

    pub fn allow_copies(&mut self, table: &str, count: u32) {
        *self.allowed.entry(table.into()).or_default() += count;
    }

    pub fn has_cause_to_copy(&self, table: &str) -> bool {
        self.allowed.contains_key(table)
    }

    pub fn allow_hold(&mut self, table: &str) {
        self.may_hold = Some(table.into());
    }

    /// Reads the lines that are new.
    pub fn read(&mut self, worker: &Process) {
        let log = worker.log();
        let end = log.rfind('\n').map_or(0, |at| at + 1);
        let news = &log[std::mem::replace(&mut self.read, end)..end];
        self.story.push_str(news);
        for line in news.lines() {
            let name = line.split_once(" table=").and_then(|(_, rest)| rest.split(' ').next()?.split_once('.'));
            let table = name.map_or("", |(_, table)| table);
            if line.contains("holding a table") {
                assert!(self.may_hold.as_deref() == Some(table), "{table} was held:\n{}", self.story);
            } else if line.contains("copying a table again") {
                let left = self.allowed.get_mut(table).filter(|left| **left > 0);
                *left.unwrap_or_else(|| panic!("{table} was copied with no cause:\n{}", self.story)) -= 1;
                self.copies += 1;
            }
        }
    }

    /// Reads the rest of a worker's log. The next log is its successor's.
    pub fn dismiss(&mut self, worker: &Process) {
        self.read(worker);
        self.read = 0;
    }
}
