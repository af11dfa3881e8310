//! Triggers on targets.

use super::{await_hold, await_table, create_tables, postgres, rig};
use crate::support::{Rig, SINK_USER, Server, Version, numbers};

/// Tables whose triggers leave the synced columns alone, and tables whose triggers change `v` once it is 1000.
const HARMLESS: [&str; 2] = ["own", "own_keyless"];
const HARMFUL: [&str; 4] = ["copied", "inserted", "updated", "keyless"];

async fn create_trigger(rig: &mut Rig, table: &str, event: &str, action: &str) {
    let head = format!("CREATE TRIGGER on_{table} BEFORE {event} ON {table} FOR EACH ROW");
    if rig.sink.is_postgres() {
        let function = format!("CREATE FUNCTION {table}() RETURNS trigger LANGUAGE plpgsql");
        rig.sink
            .run(&format!("{function} AS $$ BEGIN {action}; RETURN NEW; END $$; {head} EXECUTE FUNCTION {table}()"))
            .await;
    } else {
        rig.sink.run(&format!("{head} SET {action}")).await;
    }
}

async fn triggers_change_no_synced_column(mut rig: Rig, shows_names: bool) {
    for table in HARMLESS.iter().chain(&HARMFUL) {
        let key = if table.ends_with("keyless") { "" } else { "PRIMARY KEY" };
        let create = format!("CREATE TABLE {table} (id INT {key}, v INT");
        rig.source.run(&format!("{create}); INSERT {table} SELECT n, n FROM {}", numbers(100))).await;
        rig.sink.run(&format!("{create}{})", if HARMLESS.contains(table) { ", mine INT" } else { "" })).await;
    }
    let change = "NEW.v = CASE WHEN NEW.v = 1000 THEN 1 ELSE NEW.v END";
    rig.source.run("UPDATE copied SET v = 1000 WHERE id = 70").await;
    create_trigger(&mut rig, "copied", "INSERT", change).await;
    for table in HARMLESS {
        create_trigger(&mut rig, table, "INSERT", "NEW.mine = 7").await;
    }
    let worker = rig.start();
    for table in ["inserted", "updated", "keyless"] {
        await_table(&mut rig, &worker, table).await;
    }
    for (table, event) in [("inserted", "INSERT"), ("updated", "UPDATE"), ("keyless", "INSERT")] {
        create_trigger(&mut rig, table, event, change).await;
    }
    rig.source.run("INSERT inserted VALUES (101, 1000); UPDATE updated SET v = 1000 WHERE id = 70").await;
    // The target has an equal row of what the trigger makes of this one.
    rig.source.run("INSERT keyless VALUES (1, 1000)").await;
    for table in HARMLESS {
        rig.source.run(&format!("INSERT {table} VALUES (101, 1000); UPDATE {table} SET v = 0 WHERE id = 5")).await;
        await_table(&mut rig, &worker, table).await;
        assert_eq!(rig.sink.count(&format!("SELECT COUNT(*) FROM {table} WHERE mine = 7")).await, 101);
    }
    for table in HARMFUL {
        let name = if shows_names { format!("trigger on_{table}") } else { format!("SHOW TRIGGERS LIKE '{table}'") };
        let log = async || Some(worker.log()).filter(|log| !log.contains(&name)).map_or(Ok(()), Err);
        crate::support::eventually(&format!("the log names {name}"), log).await;
        assert_eq!(rig.sink.count(&format!("SELECT COUNT(*) FROM {table} WHERE v = 1 AND id > 1")).await, 0);
    }
    await_hold(&rig, &worker, "copied", &["changed column v of the row with key (70)"]).await;
    assert!(rig.sink.count("SELECT COUNT(*) FROM keyless WHERE v = 1").await <= 1);
    assert!(!worker.log().lines().any(|line| line.contains("holding") && line.contains(".own")), "{}", worker.log());
}

#[tokio::test]
async fn a_trigger_that_mysql_hides_changes_no_synced_column() {
    for sink in [Server::sink(), Server::shared(Version::MySql57)] {
        triggers_change_no_synced_column(rig(sink).await, false).await;
    }
}

#[tokio::test]
async fn a_trigger_that_can_be_seen_is_named() {
    for sink in [Server::sink(), Server::shared(Version::MariaDb), postgres()] {
        let mut rig = rig(sink).await;
        if !rig.sink.is_postgres() {
            rig.sink.run(&format!("GRANT TRIGGER ON {}.* TO {SINK_USER}", rig.sink_database)).await;
        }
        triggers_change_no_synced_column(rig, true).await;
    }
}

#[tokio::test]
async fn a_postgres_trigger_cannot_swallow_keep_or_rewrite_a_row() {
    let mut rig = rig(postgres()).await;
    create_tables(&mut rig, &["parted", "keeping", "after"]).await;
    rig.sink.run("CREATE TABLE parted (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)").await;
    rig.sink.run("CREATE TABLE part PARTITION OF parted DEFAULT").await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    create_trigger(&mut rig, "part", "INSERT", "RETURN NULL").await;
    create_trigger(&mut rig, "keeping", "DELETE", "RETURN NULL").await;
    rig.sink
        .run(
            "CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS \
             $$ BEGIN UPDATE after SET v = v + 1 WHERE id = NEW.id; RETURN NULL; END $$; \
             CREATE CONSTRAINT TRIGGER bump AFTER INSERT ON after INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION bump()",
        )
        .await;
    rig.source.run("INSERT parted VALUES (2, 2); DELETE FROM keeping; INSERT after VALUES (2, 2)").await;
    await_hold(&rig, &worker, "parted", &["trigger on_part", "dropped or moved"]).await;
    await_hold(&rig, &worker, "keeping", &["trigger on_keeping", "kept a row"]).await;
    await_hold(&rig, &worker, "after", &["trigger bump"]).await;
    assert_eq!(rig.sink.count("SELECT count(*) FROM after").await, 1);
}

#[tokio::test]
async fn a_trigger_changes_no_column_while_another_is_set() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = Rig::between(postgres(), sink).await;
        rig.source.run("CREATE TABLE t (id int PRIMARY KEY, v int, large text); ALTER TABLE t ALTER large SET STORAGE EXTERNAL").await;
        rig.source.run("INSERT INTO t VALUES (1, 1, repeat('x', 9000))").await;
        rig.converge().await;
        create_trigger(&mut rig, "t", "UPDATE", "NEW.large = 'cut'").await;
        rig.source.run("UPDATE t SET v = 2").await;
        rig.try_catch_up().await.failed().says("changed column large");
        assert_eq!(rig.sink.count("SELECT length(large) FROM t").await, 9000);
    }
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        create_tables(&mut rig, &["t"]).await;
        rig.spec["sink"]["sourceColumn"] = serde_json::json!({"name": "origin"});
        rig.converge().await;
        create_trigger(&mut rig, "t", "UPDATE", "NEW.v = 0").await;
        rig.source.run("ALTER TABLE t ADD filled INT DEFAULT 5").await;
        rig.try_catch_up().await.failed().says("trigger");
        assert_eq!(rig.sink.count("SELECT v FROM t").await, 1);
    }
}

#[tokio::test]
async fn a_target_finds_the_types_and_tables_of_other_schemas() {
    let mut rig = Rig::between(postgres(), postgres()).await;
    let schema = "CREATE EXTENSION ltree SCHEMA public; CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions; \
        GRANT USAGE ON SCHEMA extensions TO PUBLIC; \
        CREATE TABLE paths (k public.ltree PRIMARY KEY, v int); CREATE TABLE names (k extensions.citext PRIMARY KEY, v int)";
    rig.source
        .run(&format!("{schema}; INSERT INTO paths VALUES ('a.b', 1), ('c', 1); INSERT INTO names VALUES ('bob', 1)"))
        .await;
    rig.sink
        .run(&format!("{schema}; CREATE TABLE public.audit (v int); GRANT INSERT ON public.audit TO {SINK_USER}"))
        .await;
    create_trigger(&mut rig, "paths", "INSERT", "INSERT INTO audit VALUES (NEW.v)").await;
    rig.converge().await;
    rig.source.run("DELETE FROM paths WHERE k::text = 'c'; UPDATE paths SET v = 2; UPDATE names SET k = 'BOB'").await;
    rig.converge().await;
    rig.call(&["verify"]).await.succeeded();
    assert_eq!(rig.sink.count("SELECT count(*) FROM public.audit").await, 3);
}
