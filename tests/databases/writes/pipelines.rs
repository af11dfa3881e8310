//! One source transaction over many tables, which the sink gets as one script.

use super::{await_hold, await_table, create_tables, postgres, rig};
use crate::support::{Server, numbers};

#[tokio::test]
async fn a_script_names_the_one_table_that_refuses_its_rows() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        let names: Vec<_> = (0..12).map(|number| format!("t{number}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        create_tables(&mut rig, &names).await;
        let worker = rig.start();
        rig.await_equal(&worker).await;
        rig.sink.run("ALTER TABLE t4 ADD CONSTRAINT small CHECK (v < 5); CREATE TABLE seen (v INT PRIMARY KEY)").await;
        let trigger = if rig.sink.is_postgres() {
            "GRANT ALL ON seen TO PUBLIC; CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql \
             AS 'BEGIN INSERT INTO seen VALUES (NEW.v); RETURN NEW; END'; \
             CREATE TRIGGER note AFTER INSERT ON t9 FOR EACH ROW EXECUTE FUNCTION note()"
        } else {
            "CREATE TRIGGER note AFTER INSERT ON t9 FOR EACH ROW INSERT INTO seen VALUES (NEW.v)"
        };
        rig.sink.run(trigger).await;
        let writes = names.iter().map(|name| format!("DELETE FROM {name}; INSERT {name} VALUES (2, 7), (3, 7); "));
        rig.source.run(&format!("BEGIN; {}COMMIT", writes.collect::<Vec<_>>().concat())).await;
        await_hold(&rig, &worker, "t4", &["small"]).await;
        await_hold(&rig, &worker, "t9", &["duplicate"]).await;
        for name in names.iter().filter(|name| !["t4", "t9"].contains(name)) {
            await_table(&mut rig, &worker, name).await;
        }
        assert_eq!(worker.log().matches("holding a table").count(), 2, "{}", worker.log());
    }
}

#[tokio::test]
async fn each_emptied_target_of_a_script_is_noticed() {
    for sink in [Server::sink(), postgres()] {
        let mut rig = rig(sink).await;
        let names = ["a", "b", "c"];
        create_tables(&mut rig, &names).await;
        let to_each = |statement: &str| names.map(|name| statement.replace('?', name)).join("; ");
        let worker = rig.start();
        rig.await_equal(&worker).await;
        rig.source.run(&to_each("INSERT ? VALUES (2, 2)")).await;
        rig.await_equal(&worker).await;
        rig.sink.run(&to_each("TRUNCATE ?")).await;
        rig.source.run(&format!("BEGIN; {}; COMMIT", to_each("DELETE FROM ? WHERE id = 1"))).await;
        rig.await_equal(&worker).await;
    }
}

#[tokio::test]
async fn a_new_trigger_sees_a_large_update_as_updates() {
    let mut rig = rig(Server::sink()).await;
    rig.source
        .run(&format!("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT t SELECT n, 0 FROM {}", numbers(2000)))
        .await;
    let worker = rig.start();
    rig.await_equal(&worker).await;
    let triggers = "CREATE TABLE events (kind TEXT); \
        CREATE TRIGGER arrives BEFORE INSERT ON t FOR EACH ROW SET @seen = 1; \
        CREATE TRIGGER leaves AFTER DELETE ON t FOR EACH ROW INSERT INTO events VALUES ('delete')";
    rig.sink.run(triggers).await;
    rig.source.run("UPDATE t SET v = 1").await;
    rig.await_equal(&worker).await;
    assert_eq!(rig.sink.count("SELECT COUNT(*) FROM events").await, 0);
}
