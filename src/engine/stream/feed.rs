//! Reads the log ahead of the applier, by a bounded number of bytes.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;

use crate::model::{Reason, Result};
use crate::source::{ChangeLog, LogEntry};

const READ_AHEAD: u32 = 4 << 20;
const ENTRY_OVERHEAD: u32 = 256;

pub struct Feed {
    entries: mpsc::UnboundedReceiver<(Result<LogEntry>, u32)>,
    room: Arc<Semaphore>,
    /// Room that is free again. It goes back in large steps, or the reader would be woken for each entry.
    freed: u32,
    reader: JoinHandle<()>,
}

impl Feed {
    pub fn new(mut log: Box<dyn ChangeLog>) -> Self {
        let (sender, entries) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(READ_AHEAD as usize));
        let shared = room.clone();
        let reader = tokio::spawn(async move {
            loop {
                let entry = log.next().await;
                let size = if let Ok(LogEntry::Chunk(chunk)) = &entry { chunk.size } else { 0 };
                let size = u32::try_from(size).unwrap_or(u32::MAX).saturating_add(ENTRY_OVERHEAD).min(READ_AHEAD);
                let Ok(permit) = shared.acquire_many(size).await else { return };
                permit.forget();
                let failed = entry.is_err();
                if sender.send((entry, size)).is_err() || failed {
                    return;
                }
            }
        });
        Self { entries, room, freed: 0, reader }
    }

    /// May be cancelled without loss.
    pub async fn next(&mut self) -> Result<LogEntry> {
        match self.entries.recv().await {
            Some((entry, size)) => {
                self.freed += size;
                if self.freed >= READ_AHEAD / 4 || self.entries.is_empty() {
                    self.room.add_permits(std::mem::take(&mut self.freed) as usize);
                }
                entry
            }
            None => Err(Reason::LogCorrupt.because("the reader of the log crashed. Please report this, with the logs")),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
