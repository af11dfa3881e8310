//! An application's own schema as the target.

use std::sync::Arc;

use serde_json::json;

use super::differences;
use crate::support::{Rig, Server, Version};

async fn grant(rig: &mut Rig) -> &'static str {
    match rig.sink.postgres_version().await {
        15.. => "GRANT SET ON PARAMETER session_replication_role TO writer",
        _ => "ALTER ROLE writer SUPERUSER",
    }
}

/// Shops and their staff refer to each other, and every update of a shop is stamped.
const SCHEMA: &str = "CREATE TYPE state AS ENUM ('open', 'closed'); \
    CREATE TABLE shop (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, boss int NOT NULL, state state NOT NULL, \
        place int NOT NULL UNIQUE DEFERRABLE, edits int NOT NULL); \
    CREATE TABLE staff (id int PRIMARY KEY, shop int NOT NULL REFERENCES shop ON DELETE CASCADE); \
    ALTER TABLE shop ADD FOREIGN KEY (boss) REFERENCES staff DEFERRABLE INITIALLY DEFERRED; \
    CREATE TABLE sale (id int PRIMARY KEY, staff int REFERENCES staff ON DELETE SET NULL) PARTITION BY RANGE (id); \
    CREATE TABLE sale_old PARTITION OF sale FOR VALUES FROM (0) TO (10); \
    CREATE TABLE sale_new PARTITION OF sale DEFAULT; \
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.edits := NEW.edits + 1; RETURN NEW; END $$; \
    CREATE TRIGGER stamp BEFORE UPDATE ON shop FOR EACH ROW EXECUTE FUNCTION stamp()";

const MYSQL_SCHEMA: &str = "CREATE TABLE shop (id INT PRIMARY KEY, boss INT NOT NULL, \
        state ENUM('open', 'closed') NOT NULL, place INT NOT NULL, edits INT NOT NULL); \
    CREATE TABLE staff (id INT PRIMARY KEY, shop INT NOT NULL, FOREIGN KEY (shop) REFERENCES shop (id) ON DELETE CASCADE); \
    CREATE TABLE sale (id INT PRIMARY KEY, staff INT, FOREIGN KEY (staff) REFERENCES staff (id) ON DELETE SET NULL)";

/// The grant is for a whole server, so each test has its own.
async fn rig(source: Version) -> Rig {
    let sink = Arc::new(Server::start(Version::Postgres, &[]));
    let mut rig = Rig::between(Server::shared(source), sink).await;
    let is_postgres = rig.source.is_postgres();
    rig.source.run(if is_postgres { SCHEMA } else { MYSQL_SCHEMA }).await;
    let forced = if is_postgres { "OVERRIDING SYSTEM VALUE" } else { "" };
    rig.source
        .run(&format!(
            "BEGIN; INSERT INTO shop {forced} VALUES (1, 1, 'open', 1, 0), (2, 2, 'open', 2, 0), (3, 3, 'open', 3, 0); \
             INSERT INTO staff VALUES (1, 1), (2, 2), (3, 3); INSERT INTO sale VALUES (1, 1), (2, 3), (20, 3); COMMIT"
        ))
        .await;
    rig.sink.run(SCHEMA).await;
    rig
}

async fn expect_equal(rig: &mut Rig) {
    let log = rig.catch_up().await.stderr;
    for table in ["shop", "staff", "sale"] {
        rig.compare(table).await.unwrap_or_else(|difference| panic!("{difference}\n{log}"));
    }
    assert!(!log.contains("copying a table again"), "{log}");
}

async fn fills_and_follows(source: Version) {
    let mut rig = rig(source).await;
    rig.call(&["check"])
        .await
        .failed()
        .says("shop_boss_fkey, shop_place_key could refuse them. Set sink.triggers to Skip");
    rig.spec["sink"]["triggers"] = json!("Skip");
    let grant = grant(&mut rig).await;
    rig.call(&["check"]).await.failed().says(grant);
    rig.try_catch_up().await.failed().says(grant);
    rig.sink.run(grant).await;
    rig.call(&["check"]).await.succeeded();
    expect_equal(&mut rig).await;

    rig.source.run("UPDATE shop SET place = 3 - place, state = 'closed' WHERE id < 3").await;
    rig.source.run("DELETE FROM shop WHERE id = 3; UPDATE sale SET id = 30 WHERE id = 1").await;
    expect_equal(&mut rig).await;
    assert_eq!(rig.sink.rows("SELECT id FROM sale_new WHERE staff IS NOT NULL").await.concat(), ["30"]);

    rig.sink.run("DELETE FROM sale WHERE id = 2; UPDATE shop SET state = 'open'").await;
    assert_eq!(differences(&rig, &["--repair"]).await, json!([1, 0, 2]));
    assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));
    let orphan = rig.sink.try_rows("INSERT INTO staff VALUES (9, 9)").await;
    assert!(orphan.is_err(), "the foreign key is off for other sessions too");
}

#[tokio::test]
async fn it_is_filled_and_followed_from_mysql_with_its_triggers_and_foreign_keys_off() {
    fills_and_follows(Version::MySql84).await;
}

#[tokio::test]
async fn it_is_filled_and_followed_from_postgres_with_its_triggers_and_foreign_keys_off() {
    fills_and_follows(Version::Postgres).await;
}

#[tokio::test]
async fn a_trigger_that_runs_on_replicas_too_cannot_change_a_row_unseen() {
    let mut rig = rig(Version::MySql84).await;
    rig.spec["sink"]["triggers"] = json!("Skip");
    let grant = grant(&mut rig).await;
    rig.sink.run(grant).await;
    let worker = rig.start();
    rig.await_phase("shop", "Streaming").await;
    rig.sink.run("ALTER TABLE shop ENABLE ALWAYS TRIGGER stamp").await;
    rig.source.run("UPDATE shop SET state = 'closed' WHERE id = 1").await;
    worker.await_log("trigger stamp of target shop changed column edits").await;
    assert_eq!(rig.sink.count("SELECT count(*) FROM shop WHERE edits > 0").await, 0);

    rig.sink.run("ALTER TABLE shop ENABLE TRIGGER stamp").await;
    worker.stop().await;
    rig.converge().await;
}

#[tokio::test]
async fn a_mysql_sink_refuses_to_skip_triggers() {
    let mut rig = Rig::new(Version::MySql84).await;
    rig.spec["sink"]["triggers"] = json!("Skip");
    assert!(rig.call(&["check"]).await.says("MySQL cannot skip a trigger").code != Some(0));
}
