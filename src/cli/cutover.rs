use std::fmt::Write as _;
use std::fs::{File, OpenOptions};
use std::io::Write as _;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::Serialize;

use super::output::{Format, OutputArgs, counted, print_json};
use super::{Failure, ManifestArgs, Outcome, print};
use crate::api::CUT_OVER;
use crate::engine::cutover::{Cutover, Report};
use crate::model::{Problem, Reason};
use crate::sink::Moment;

/// End a migration: prove the targets equal, stop the sync for good, and complete the schema for the application
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manifests: ManifestArgs,

    /// Only do the slow part, while the application still runs
    #[arg(long)]
    prepare: bool,

    /// Only print the statements that would run. Writes nothing
    #[arg(long)]
    print_sql: bool,

    /// Write a manifest, with its Secrets, that streams the application's writes back into the old tables
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    reverse: Option<PathBuf>,

    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcomes {
    /// `Planned`, `Prepared` or `Completed`.
    phase: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    /// From the start of the command until the application could start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pause_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reverse: Option<PathBuf>,
    sources: Vec<Report>,
}

impl Args {
    pub async fn run(self) -> Outcome {
        let (began, jobs) = (Instant::now(), self.manifests.jobs_of_one_sync()?);
        let path = self.reverse.as_deref().filter(|_| !self.prepare && !self.print_sql);
        if path.is_some_and(|path| self.manifests.includes(path) || path.is_dir() || path == "-") {
            return Err(Failure::Usage(
                "--reverse must name a file of its own. It gets the manifest of the way back".into(),
            ));
        }
        let mut result = Outcomes { phase: "Completed", reason: Some(Reason::CutOver), ..Outcomes::default() };
        let draft = path.map(Draft::create).transpose()?;
        result.reverse = path.map(Path::to_owned);
        if let Some((sources, way_back)) = Cutover::recall(&jobs, path.is_some()).await? {
            draft.zip(way_back).map_or(Ok(()), |(draft, manifest)| draft.finish(&manifest))?;
            let comment = if self.print_sql { "-- " } else { "" };
            let text: String = sources.iter().map(|source| notes(source, comment)).collect();
            let text = format!("{text}{comment}Nothing is left to do: {CUT_OVER}.\n");
            return self.show(&Outcomes { sources, ..result }, &text);
        }
        let mut cutover = Cutover::open(&jobs, self.reverse.is_some()).await?;
        if self.print_sql {
            cutover.preview().await?;
            let result = Outcomes { phase: "Planned", sources: cutover.into_reports(), ..Outcomes::default() };
            return self.show(&result, &script(&result.sources));
        }
        if self.prepare {
            cutover.prepare().await?;
            let result = Outcomes { phase: "Prepared", sources: cutover.into_reports(), ..Outcomes::default() };
            let next = "Prepared. Stop the application's writes, and run tablesync cutover.\n";
            return self.show(&result, &(summary(&result.sources) + next));
        }
        if let Err(problem) = cutover.switch().await {
            let state = if cutover.is_fenced() {
                "The sync is fenced. Run the command again to finish"
            } else {
                "Nothing was changed"
            };
            return Err(failure(&problem, state));
        }
        let is_open = "The application can start on the sink. Run the command again to finish";
        if let Some(draft) = draft {
            draft.finish(&cutover.way_back()?)?;
        }
        for refusal in cutover.refusals() {
            tracing::warn!("the sink has refused {}", refusal.replace(char::is_control, " "));
        }
        let pause = began.elapsed().as_secs_f64();
        match self.output.output {
            Format::Text => {
                print(format!("Start the application on the sink now. The cut-over took {pause:.1} seconds.\n"))?;
            }
            Format::Json => tracing::info!("start the application on the sink now"),
        }
        cutover.finish().await.map_err(|problem| failure(&problem, is_open))?;
        let result = Outcomes { pause_seconds: Some(pause), sources: cutover.into_reports(), ..result };
        let way_back = path
            .map(|path| format!("The way back is in {}. It holds passwords. Run it from now on.\n", path.display()));
        self.show(&result, &(summary(&result.sources) + &way_back.unwrap_or_default()))
    }

    fn show(&self, result: &Outcomes, text: &str) -> Outcome {
        if self.output.output == Format::Json { print_json(result) } else { print(text) }
    }
}

fn failure(problem: &Problem, state: &str) -> Failure {
    Failure::Failed(format!("{problem}.\n{state}."))
}

/// A file that only its owner can read, and that gets its name once it is whole. It is created first, so that a wrong
/// path shows before the fence.
struct Draft {
    file: File,
    own_path: PathBuf,
    path: PathBuf,
}

impl Draft {
    fn create(path: &Path) -> Outcome<Self> {
        let own_path = path.with_added_extension("part");
        std::fs::remove_file(&own_path).ok();
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&own_path);
        let file = file
            .map_err(|error| Failure::Usage(format!("{}: {error}. Name another file in --reverse", path.display())))?;
        Ok(Self { file, own_path, path: path.into() })
    }

    fn finish(mut self, text: &str) -> Outcome {
        let written = self.file.write_all(text.as_bytes()).and_then(|()| self.file.sync_all());
        written.and_then(|()| std::fs::rename(&self.own_path, &self.path)).map_err(|error| {
            Failure::Failed(format!("{}: {error}. Run the command again to write the way back", self.path.display()))
        })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        std::fs::remove_file(&self.own_path).ok();
    }
}

fn summary(sources: &[Report]) -> String {
    let mut text = String::new();
    for source in sources {
        let (tables, statements) =
            (counted(source.tables, "table"), counted(source.statements.len() as u64, "statement"));
        let (rows, whole) = (counted(source.rows_compared, "row"), counted(source.tables_compared, "table"));
        let proof = if source.was_fenced {
            "found equal before".into()
        } else {
            format!("equal ({rows} compared, {whole} whole)")
        };
        writeln!(text, "Source {}: {tables} {proof}, {statements} run.", source.name).ok();
        text += &notes(source, "");
    }
    text
}

/// A name may have a line break, which must not end a comment.
fn notes(source: &Report, start: &str) -> String {
    let omissions = source.not_carried_over.iter().map(|it| format!("  {it}"));
    let warnings = source.warnings.iter().map(|it| format!("Warning: {it}"));
    let lines = ["Not carried over:".into()].into_iter().chain(omissions).chain(warnings);
    lines.fold(String::new(), |text, line: String| text + start + &line.replace(char::is_control, " ") + "\n")
}

fn script(sources: &[Report]) -> String {
    let mut text = String::new();
    for source in sources {
        for statements in source.statements.chunk_by(|a, b| a.when == b.when) {
            let when = match statements[0].when {
                Moment::Prepare => "by --prepare, or else in the pause",
                Moment::Pause => "in the pause",
                Moment::After => "while the application starts",
            };
            writeln!(text, "-- Source {}: {when}", source.name).ok();
            text.extend(statements.iter().flat_map(|statement| [&statement.sql, ";\n"]));
            text += "\n";
        }
        text += &notes(source, "-- ");
    }
    text
}
