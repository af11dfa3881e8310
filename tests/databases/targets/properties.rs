//! Over generated tables, keys and migrations: what `check` passes, `run` syncs; a followed target is what a new sync
//! creates; and the remedies for a target made by hand work.
//!
//! `TABLESYNC_SEED` is the first seed, and `TABLESYNC_SEEDS` says how many to draw.

use serde_json::{Value, json};

use super::generator::{Generator, Table};
use super::{Printed, between, followed_and_new, run_remedies, with_new_sync};
use crate::support::{Rig, Version};

const TABLES: u64 = 5;
const ROUNDS: usize = 5;

/// Prints how the source came to be, if the test fails.
struct Story(u64, Generator);

impl Drop for Story {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("TABLESYNC_SEED={}\n{};", self.0, self.1.history.join(";\n"));
        }
    }
}

async fn holds(source: Version, sink: Version) {
    let setting = |name: &str| std::env::var(name).map_or(1, |value| value.parse::<u64>().unwrap());
    for seed in (setting("TABLESYNC_SEED")..).take(setting("TABLESYNC_SEEDS").try_into().unwrap()) {
        let mut rig = between(source, sink).await;
        if source == Version::MySql84 {
            rig.source.run("ALTER DATABASE COLLATE utf8mb4_0900_ai_ci").await;
        }
        let mut story = Story(seed, Generator::new(seed, &rig.source));
        let (generator, mut tables) = (&mut story.1, Vec::new());
        let is_mirror = seed % 3 != 0;
        rig.spec["schemaChanges"] = json!(if is_mirror { "Mirror" } else { "Additive" });
        rig.spec["sink"]["unrepresentable"] = json!("WriteNull");
        if generator.random.bool() {
            rig.spec["sink"]["sourceColumn"] = json!({"name": "origin"});
        }
        for number in 0..TABLES {
            tables.push(generator.create(&mut rig.source, format!("t{number}"), number == 0).await);
        }
        for round in 0..=ROUNDS {
            for table in tables.iter_mut().filter(|_| round > 0) {
                generator.migrate(&mut rig.source, table).await;
                generator.write(&mut rig.source, table).await;
            }
            generator.history.push("-- a run".into());
            rig.call(&["check"]).await.succeeded();
            rig.converge().await;
        }
        for (name, followed, new) in followed_and_new(&mut rig).await {
            let table = tables.iter().find(|table| table.name == name).unwrap();
            assert!(rig.source.count(&format!("SELECT COUNT(*) FROM {name}")).await > 2, "{name} took no rows");
            assert_alike(table, &followed, &new, is_mirror);
        }
        with_new_sync(&mut rig, async |rig| mend_by_hand(rig, generator, &tables).await).await;
    }
}

/// The type without its size. It keeps its collation, but for labels, which may need an exact one.
fn kind_of(printed: &str) -> String {
    let (name, last) = (printed.split(['(', ' ']).next().unwrap(), printed.rsplit([' ', ')']).next().unwrap());
    match name {
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => "integer".into(),
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => "bytes".into(),
        "enum" | "set" => name.into(),
        "character" => "text".into(),
        _ if name.ends_with("char") || name.ends_with("text") => {
            format!("text {last}").replace("text text", "text").trim().into()
        }
        _ => printed.into(),
    }
}

/// That a wider type is wide enough shows in the rows.
fn assert_alike(table: &Table, followed: &Printed, new: &Printed, is_mirror: bool) {
    let context = format!("table {}\nfollowed: {followed:?}\nnew: {new:?}", table.name);
    assert_eq!(followed.key, new.key, "{context}");
    assert!(!is_mirror || followed.types.keys().eq(new.types.keys()), "{context}");
    for (name, wanted) in &new.types {
        let own = followed.types.get(name).unwrap_or_else(|| panic!("no column {name} in {context}"));
        let may_be_wider = table.is_wide || table.columns.iter().any(|it| it.name == *name && it.may_be_wider);
        assert!(own == wanted || may_be_wider && kind_of(own) == kind_of(wanted), "column {name} of {context}");
    }
}

/// Makes the targets as `plan` prints them, spoils a column of each, and does as `check` says.
async fn mend_by_hand(rig: &mut Rig, generator: &mut Generator, tables: &[Table]) {
    let plan: Value = serde_json::from_str(&rig.call(&["plan", "-o", "json"]).await.succeeded().stdout).unwrap();
    for entry in plan["tables"].as_array().unwrap() {
        rig.sink.run(entry["targetDdl"].as_str().unwrap().split(";\n").next().unwrap()).await;
    }
    for table in tables {
        let column = &generator.random.choice(&table.columns).unwrap().name;
        let kind = generator.random.choice(["smallint", "varchar(2)", "date"]).unwrap();
        let damage = match generator.random.u8(..3) {
            0 if !table.key.contains(column) => format!("DROP {column}"),
            _ if rig.sink.is_postgres() => {
                format!("ALTER {column} TYPE {kind} USING NULL, ALTER {column} SET NOT NULL")
            }
            _ => format!("MODIFY {column} {kind} NOT NULL"),
        };
        generator.history.push(format!("-- in the target {}: {damage}", table.name));
        rig.sink.run(&format!("ALTER TABLE {} {damage}", table.name)).await;
    }
    assert!(run_remedies(rig).await > 0);
    assert_eq!(run_remedies(rig).await, 0);
    rig.call(&["check"]).await.succeeded();
    rig.call(&["run"]).await.succeeded();
    rig.compare_all().await.unwrap();
}

#[tokio::test]
async fn from_mysql_into_mysql() {
    holds(Version::MySql84, Version::MySql84).await;
}

#[tokio::test]
async fn from_mysql_into_postgres() {
    holds(Version::MySql84, Version::Postgres).await;
}

#[tokio::test]
async fn from_postgres_into_mysql() {
    holds(Version::Postgres, Version::MySql84).await;
}

#[tokio::test]
async fn from_postgres_into_postgres() {
    holds(Version::Postgres, Version::Postgres).await;
}

#[tokio::test]
async fn from_postgres_into_mysql_57() {
    holds(Version::Postgres, Version::MySql57).await;
}

#[tokio::test]
async fn from_mysql_into_mariadb() {
    holds(Version::MySql84, Version::MariaDb).await;
}
