//! One source table, with the means to plan it and to see what its splits hold.

use tablesync::api::{FactorBounds, Sampling, SplitSettings, Strategy};
use tablesync::model::{Split, TableDefinition, TableName};
use tablesync::source::SourceSession;
use tablesync::split::{Choice, Plan, Subject};

use crate::support::{Client, Server};

pub struct Table {
    /// In the table's database.
    pub client: Client,
    pub session: Box<dyn SourceSession>,
    pub definition: TableDefinition,
    pub key: Vec<usize>,
}

pub fn settings(strategy: Strategy, split_size: u32) -> SplitSettings {
    SplitSettings {
        column: None,
        strategy,
        split_size,
        fetch_size: 16,
        factor: FactorBounds::default(),
        sampling: Sampling::default(),
        readers: 4,
    }
}

impl Table {
    /// `setup` makes a table named `t`.
    pub async fn create(server: &Server, setup: &str) -> Self {
        let (database, mut client) = server.database("split").await;
        client.run(&format!("SET sql_mode = 'ALLOW_INVALID_DATES', sql_log_bin = 0; {setup}")).await;
        let mut session = crate::direct::source(server).connect().await.unwrap();
        let definition = session.describe(&[TableName::new(database, "t")]).await.unwrap().remove(0);
        let parts = definition.identity().into_iter().flat_map(|index| &index.parts);
        let key = parts.map(|part| definition.position(&part.column).unwrap()).collect();
        Self { client, session, definition, key }
    }

    pub async fn choose(&mut self, settings: &SplitSettings) -> tablesync::model::Result<Plan> {
        Plan::choose(&mut *self.session, Subject { table: &self.definition, key: &self.key, private: &[], settings })
            .await
    }

    /// Takes the plan through its stored form before each step, as a worker that keeps being killed would.
    pub async fn step(&mut self, plan: &mut Plan, settings: &SplitSettings, limit: usize) -> Vec<Split> {
        *plan = serde_json::from_str(&serde_json::to_string(plan).unwrap()).unwrap();
        let subject = Subject { table: &self.definition, key: &self.key, private: &[], settings };
        let splits = plan.next_splits(&mut *self.session, subject, limit).await.unwrap();
        assert!((1..=limit).contains(&splits.len()), "{} splits for a limit of {limit}", splits.len());
        splits
    }

    pub async fn plan(&mut self, settings: &SplitSettings, limit: usize) -> (Choice, Vec<Split>) {
        let mut plan = self.choose(settings).await.unwrap();
        let mut splits = Vec::new();
        while !plan.is_finished() {
            splits.extend(self.step(&mut plan, settings, limit).await);
            assert!(splits.len() < 20_000, "planning does not end: {plan:?}");
        }
        assert_eq!(plan.remaining_splits(), 0);
        (plan.choice().clone(), splits)
    }

    pub fn predicate(&self, split: &Split) -> String {
        self.session.predicate(&self.definition, split).unwrap()
    }

    pub async fn sizes(&mut self, splits: &[Split]) -> Vec<u64> {
        let mut sizes = Vec::new();
        for split in splits {
            sizes.push(self.client.count(&format!("SELECT COUNT(*) FROM t WHERE {}", self.predicate(split))).await);
        }
        sizes
    }

    /// The rows and index entries that anyone has read from the table so far.
    pub async fn reads(&mut self) -> u64 {
        let sql = "SELECT COALESCE(SUM(COUNT_FETCH), 0) FROM performance_schema.table_io_waits_summary_by_table \
                   WHERE OBJECT_SCHEMA = DATABASE() AND OBJECT_NAME = 't'";
        self.client.count(sql).await
    }
}
