//! What a sync would do with each table. Writes nothing.

use super::Job;
use super::binding::subject_of;
use crate::api::SplitSettings;
use crate::model::{Problem, Reason, Result, TableDefinition, TableName};
use crate::source::SourceSession;
use crate::split::Subject;
use crate::transform::Mapping;

pub struct Preview {
    /// For planning the tables.
    pub session: Box<dyn SourceSession>,
    pub tables: Vec<(TableName, Result<TablePreview>)>,
}

pub struct TablePreview {
    pub definition: TableDefinition,
    mapping: Mapping,
    pub settings: SplitSettings,
    pub target: String,
    /// The statements that create the target where it is missing; a failure if the sink cannot be asked.
    pub ddl: Result<String>,
}

impl TablePreview {
    pub fn subject(&self) -> Subject<'_> {
        subject_of(&self.definition, &self.mapping, &self.settings)
    }
}

pub async fn preview(job: &Job) -> Result<Preview> {
    let mut session = job.open_source().connect().await?;
    let mut sink = job.open_sink().connect().await;
    let mut tables = Vec::new();
    for (name, route) in job.router()?.select(session.list_tables().await?) {
        let definition = session.describe(std::slice::from_ref(&name)).await?.pop().ok_or_else(no_table);
        let table = match definition.and_then(|it| Ok((Mapping::new(&it, &route.shape)?, it))) {
            Ok((mapping, definition)) => Ok(TablePreview {
                ddl: match &mut sink {
                    Ok(sink) => (sink.create_statement(&mapping.layout).await)
                        .map(|create| [vec![create], sink.index_statements(&mapping.layout)].concat().join(";\n")),
                    Err(problem) => Err(problem.clone()),
                },
                definition,
                mapping,
                settings: route.settings,
                target: route.shape.share.table,
            }),
            Err(problem) => Err(problem),
        };
        tables.push((name, table));
    }
    Ok(Preview { session, tables })
}

pub fn no_table() -> Problem {
    Reason::TableNotFound.because(
        "the source has no such table, or the user may not read it. Create it, correct the name, or grant SELECT",
    )
}
