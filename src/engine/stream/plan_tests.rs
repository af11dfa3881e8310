//! The plan of random changes, against a plain map that takes them one by one.

use std::collections::BTreeMap;

use super::fold::{LoggedRow, Step};
use super::plan::{Contents, TableEffect, TableFacts, plan};
use crate::model::{
    Column, ColumnType, Dialect, KeyPart, Row, RowBatch, Share, TableDefinition, TableName, TargetLayout,
};
use crate::sink::{Operation, Target};

/// A key, a small value, and a large one that an update may leave out.
type Values = [u8; 3];

fn target(is_keyed: bool, pooled: bool) -> Target {
    let column = |name: &str| Column {
        name: name.into(),
        kind: ColumnType::Year,
        nullable: false,
        generated: false,
        optional: false,
        type_name: None,
    };
    let columns = Vec::from(["key", "small", "large"].map(column));
    let key = Vec::from_iter(is_keyed.then_some(KeyPart { column: 0, prefix: None }));
    let table = TableDefinition {
        name: TableName::new("d", "t"),
        columns: columns.clone(),
        indexes: Vec::new(),
        collation: String::new(),
        transactional: true,
        dialect: Dialect::Postgres,
        lineage: None,
    };
    Target {
        layout: TargetLayout {
            system: crate::model::SystemColumns::default(),
            dialect: crate::model::Dialect::MySql,
            types: Vec::new(),
            share: Share { target: "t".into(), source_value: None, pooled },
            columns,
            key,
            indexes: Vec::new(),
        },
        table,
    }
}

/// One source table's part of a batch.
struct Log {
    is_truncated: bool,
    rows: RowBatch,
    puts: Vec<bool>,
}

impl Log {
    fn push(&mut self, is_put: bool, values: Values, keeps_value: bool) {
        values[..2].iter().for_each(|value| self.rows.push(Some(&[*value])));
        if keeps_value {
            self.rows.push_unchanged();
        } else {
            self.rows.push(Some(&values[2..]));
        }
        self.puts.push(is_put);
    }

    fn logged(&self) -> Vec<LoggedRow<'_>> {
        let step = |(row, is_put): (_, &bool)| if *is_put { Step::Put(row) } else { Step::Remove(row) };
        let steps = self.rows.rows().zip(&self.puts).map(step);
        steps.map(|step| LoggedRow { step, transaction: 0, follows_directly: true }).collect()
    }
}

fn apply(sink: &mut Vec<Values>, operation: &Operation<'_>, is_keyed: bool) {
    let values = |row: &Row<'_>| [0, 1, 2].map(|column| row.get(column).unwrap()[0]);
    let has_key = |own: &Values, row: &Row<'_>| row.get(0) == Some(&own[..1]);
    match operation {
        Operation::Clear => sink.clear(),
        Operation::Delete(rows) => sink.retain(|own| !rows.iter().any(|row| has_key(own, row))),
        Operation::DeleteOne(row) => drop(sink.remove(sink.iter().position(|own| *own == values(row)).unwrap())),
        Operation::Put(rows) => {
            sink.retain(|own| !is_keyed || !rows.iter().any(|row| has_key(own, row)));
            sink.extend(rows.iter().map(values));
        }
        Operation::Patch(columns, rows) => {
            for row in rows {
                let own = sink.iter_mut().find(|own| has_key(own, row)).unwrap();
                columns.iter().for_each(|column| own[*column] = row.get(*column).unwrap()[0]);
            }
        }
        other => panic!("the stream has no use for {other:?}"),
    }
}

#[test]
fn a_round_is_one_changeset_with_the_effect_of_its_changes_in_turn() {
    for seed in 0..900 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (is_keyed, is_pooled) = (seed % 3 > 0, seed % 3 == 2);
        let target = target(is_keyed, is_pooled);
        // By key: the source table that has the row, and the row. In a pooled share a key may pass to the other table.
        let mut source: BTreeMap<u8, (usize, Values)> = BTreeMap::new();
        let mut sink = Vec::new();
        for _ in 0..4 {
            let mut logs = [(); 2].map(|()| Log { is_truncated: false, rows: RowBatch::new(3), puts: Vec::new() });
            for _ in 0..random.usize(..25) {
                let key = random.u8(..6);
                let new = [key, random.u8(..), random.u8(..)];
                match (source.remove(&key), random.u8(..20)) {
                    (_, 0) if !is_pooled => {
                        source.clear();
                        logs[0] = Log { is_truncated: true, rows: RowBatch::new(3), puts: Vec::new() };
                    }
                    (None, _) => {
                        let table = if is_pooled { random.usize(..2) } else { 0 };
                        logs[table].push(true, new, false);
                        source.insert(key, (table, new));
                    }
                    (Some((table, old)), ..8) => logs[table].push(false, old, false),
                    (Some((table, old)), _) => {
                        let keeps_value = is_keyed && random.bool();
                        let new = if keeps_value { [key, new[1], old[2]] } else { new };
                        logs[table].push(false, old, keeps_value);
                        logs[table].push(true, new, keeps_value);
                        source.insert(key, (table, new));
                    }
                }
            }
            let effects = (0..).zip(&logs).map(|(id, log)| {
                let (key_is_enforced, contents) = (is_keyed, Contents::Exact);
                let facts = TableFacts { id, target: &target, key_is_enforced, has_uncertain_labels: false, contents };
                TableEffect::new(facts, log.is_truncated, &log.logged(), log.rows.has_unchanged_values()).unwrap()
            });
            let effects: Vec<_> = effects.collect();
            let stages = plan(&effects);
            assert_eq!(stages.len(), 1, "seed {seed}");
            stages[0].changeset.steps().iter().for_each(|step| apply(&mut sink, &step.operation, is_keyed));
            sink.sort_unstable();
            assert_eq!(sink, source.values().map(|(_, values)| *values).collect::<Vec<_>>(), "seed {seed}");
        }
    }
}
