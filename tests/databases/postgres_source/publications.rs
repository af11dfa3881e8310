//! Which tables are published, and by whom.

use serde_json::json;

use super::{await_hold, converge_by_log, into_mysql};
use crate::support::{PASSWORD, eventually, free_port};

const PUBLISHED: &str = "SELECT COALESCE(string_agg(tablename, ' ' ORDER BY tablename), '') FROM pg_publication_tables";

#[tokio::test]
async fn a_table_with_no_replica_identity_is_never_published() {
    let mut rig = into_mysql().await;
    let setup = "CREATE TABLE good (id int PRIMARY KEY); CREATE TABLE bare (n int); CREATE TABLE muted (id int PRIMARY KEY); \
        ALTER TABLE muted REPLICA IDENTITY NOTHING; CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE); \
        CREATE TABLE parted (n int) PARTITION BY LIST (n); CREATE UNLOGGED TABLE quick (id int PRIMARY KEY); \
        INSERT INTO bare VALUES (1); INSERT INTO good VALUES (1)";
    rig.source.run(setup).await;
    rig.call(&["check"]).await.failed().says("REPLICA IDENTITY FULL").says("unlogged").says("each new partition");
    let made = "SELECT (SELECT count(*) FROM pg_publication) + count(*) FROM pg_replication_slots WHERE database = current_database()";
    assert_eq!(rig.source.count(made).await, 0);

    let worker = rig.start();
    for table in ["bare", "muted", "deferred", "parted"] {
        await_hold(&rig, &worker, table, "NoReplicaIdentity").await;
    }
    rig.await_phase("good", "Streaming").await;
    assert_eq!(rig.source.value(PUBLISHED).await, "good");
    rig.source
        .run(
            "UPDATE bare SET n = 2; ALTER TABLE bare REPLICA IDENTITY FULL; ALTER TABLE good DROP CONSTRAINT good_pkey",
        )
        .await;
    await_hold(&rig, &worker, "good", "NoReplicaIdentity").await;
    rig.await_phase("bare", "Streaming").await;
    rig.source.run("UPDATE good SET id = 2").await;
    assert_eq!(rig.source.value(PUBLISHED).await, "bare");
    rig.compare("bare").await.unwrap();
}

#[tokio::test]
async fn a_table_joins_only_once_its_open_transactions_have_ended() {
    let mut rig = into_mysql().await;
    rig.source.run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE late (id int PRIMARY KEY)").await;
    rig.spec["sources"][0]["exclude"] = json!([".*late"]);
    rig.catch_up().await;
    let mut writer = rig.source_server.client_in(&rig.database).await;
    writer.run("BEGIN; INSERT INTO late VALUES (1)").await;
    rig.spec["sources"][0]["exclude"] = json!([]);
    let worker = rig.start();
    await_hold(&rig, &worker, "late", "NotPublished").await;
    writer.run("COMMIT").await;
    rig.await_equal(&worker).await;
    worker.stop().await;

    // What it misses while it is out of the sync is not in the log.
    rig.spec["sources"][0]["exclude"] = json!([".*late"]);
    rig.catch_up().await;
    assert_eq!(rig.source.value(PUBLISHED).await, "t");
    rig.source.run("UPDATE late SET id = 2").await;
    rig.spec["sources"][0]["exclude"] = json!([]);
    rig.converge().await;
}

#[tokio::test]
async fn a_user_who_owns_nothing_reads_the_owners_publication_and_slot() {
    let mut rig = into_mysql().await;
    let (schema, role) = (rig.database.clone(), format!("{}_guest", rig.database));
    let setup = format!(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO t VALUES (1); \
         CREATE ROLE {role} LOGIN REPLICATION PASSWORD '{PASSWORD}' IN ROLE pg_read_all_stats; \
         GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON t, u TO {role}; \
         CREATE PUBLICATION \"Theirs, it's\" FOR TABLE t"
    );
    rig.source.run(&setup).await;
    rig.user = role.clone();
    rig.call(&["check"]).await.failed().says("may not create a publication").says("only its owner");

    rig.source.run(&format!("SELECT pg_create_logical_replication_slot('{role}', 'pgoutput')")).await;
    rig.spec["sources"][0]["postgres"]["publication"] = json!("Theirs, it's");
    rig.spec["sources"][0]["postgres"]["slot"] = json!(role);
    let worker = rig.start();
    await_hold(&rig, &worker, "u", "NotPublished").await;
    rig.source.run("INSERT INTO u VALUES (1); ALTER PUBLICATION \"Theirs, it's\" ADD TABLE u").await;
    rig.await_equal(&worker).await;
    eventually("the slot is read", async || {
        let slots = rig
            .source
            .rows("SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND active")
            .await;
        if slots == [[role.clone()]] { Ok(()) } else { Err(format!("{slots:?}")) }
    })
    .await;
    worker.stop().await;
    rig.source.run("UPDATE t SET id = 5").await;
    converge_by_log(&mut rig).await;

    // Changes that went by unpublished are made up for.
    for statement in ["SET (publish = 'insert')", "SET (publish = 'insert, update, delete, truncate')"] {
        rig.source.run("UPDATE t SET id = id + 1").await;
        rig.source.run(&format!("ALTER PUBLICATION \"Theirs, it's\" {statement}")).await;
    }
    rig.converge().await.says("copying a table again");
    rig.source.run("ALTER TABLE u ENABLE ROW LEVEL SECURITY").await;
    rig.call(&["check"]).await.failed().says("BYPASSRLS");
    rig.call(&["forget", "--source", "one"]).await.succeeded();
    assert_eq!(rig.source.value(PUBLISHED).await, "t u");
}

#[tokio::test]
async fn a_table_that_loses_its_identity_is_withdrawn_whatever_the_sync_does() {
    let mut rig = into_mysql().await;
    let slot = rig.database.clone();
    rig.source.run(&format!("CREATE TABLE t (id int PRIMARY KEY); CREATE PUBLICATION {slot}")).await;
    rig.spec["sources"][0]["postgres"]["slot"] = json!(slot);
    rig.catch_up().await;
    let port = std::mem::replace(&mut rig.spec["sink"]["mysql"]["port"], json!(free_port()));
    rig.source.run("ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t RENAME TO old").await;
    let worker = rig.start();
    eventually("updates work", async || {
        rig.source.try_rows("UPDATE old SET id = 1").await.map_err(|it| it.to_string())
    })
    .await;
    worker.stop().await;

    // A publication that merely has the slot's name is the user's.
    rig.spec["sink"]["mysql"]["port"] = port;
    rig.call(&["forget", "--source", "one"]).await.succeeded();
    assert_eq!(rig.source.rows("SELECT pubname FROM pg_publication").await, [[slot]]);
}

#[tokio::test]
async fn a_table_that_is_replaced_right_after_it_was_published_is_published_again() {
    let mut rig = into_mysql().await;
    let setup = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE public.next (id int PRIMARY KEY); \
        CREATE FUNCTION swap() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN \
        IF to_regclass('public.next') IS NOT NULL THEN DROP TABLE @.t; ALTER TABLE public.next SET SCHEMA @; \
        ALTER TABLE @.next RENAME TO t; END IF; END $$; \
        CREATE EVENT TRIGGER swap ON ddl_command_end WHEN TAG IN ('ALTER PUBLICATION') EXECUTE FUNCTION swap()";
    rig.source.run(&setup.replace('@', &rig.database)).await;
    rig.converge().await.says("was replaced while it was published");
    rig.source.run("INSERT INTO t VALUES (1)").await;
    converge_by_log(&mut rig).await;
}
