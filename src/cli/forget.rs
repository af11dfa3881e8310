use super::output::counted;
use super::{ManifestArgs, Outcome, print};
use crate::engine;

/// Release a source's shares and replication slot, and erase its progress. Its worker must be stopped
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manifests: ManifestArgs,
    /// The source's name. It need not be in the manifest any more
    #[arg(long, value_name = "NAME")]
    source: String,
    /// Only this database.table, or those that match this pattern. They must have left the sync; the worker may run on
    #[arg(long, value_name = "PATTERN")]
    table: Option<String>,
    /// Also delete the source's rows from the target tables and their histories
    #[arg(long)]
    delete_rows: bool,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let sync = &self.manifests.jobs_of_one_sync()?[0];
        let engine::Forgotten { shares, remainder } =
            engine::forget(sync, &self.source, self.table.as_deref(), self.delete_rows).await?;
        let of = self.table.map(|table| format!("table {table} of ")).unwrap_or_default();
        let rows = if self.delete_rows { "deleted" } else { "kept" };
        print(format!(
            "Forgot {of}source {} and {rows} its rows in {}.\n{}",
            self.source,
            counted(shares.len() as u64, "share"),
            remainder.map(|steps| steps + "\n").unwrap_or_default()
        ))
    }
}
