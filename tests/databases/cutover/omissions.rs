//! Where the new side is not like the old, the command says so or refuses.

use serde_json::json;

use super::{call_way_back, cut_over, omissions, rig, way_back};
use crate::support::{Proxy, Rig, Version};

async fn subjects(rig: &Rig) -> Vec<String> {
    let all = omissions(&cut_over(rig, &[]).await);
    all.iter().map(|it| it.trim_start_matches("t: ").split(':').next().unwrap().into()).collect()
}

#[tokio::test]
async fn the_rules_that_a_target_of_the_users_lacks() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, a INT NOT NULL, b INT DEFAULT 1, c INT, d INT, UNIQUE one (c), UNIQUE two (d), \
        CONSTRAINT low CHECK (c < 9), CONSTRAINT up FOREIGN KEY (d) REFERENCES t (id))";
    rig.source.run(table).await;
    rig.sink.run("CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int, d int UNIQUE)").await;
    rig.catch_up().await;
    let expected = ["NOT NULL of column a", "check low", "foreign key up", "the default of column b", "unique key one"];
    assert_eq!(subjects(&rig).await, expected);
}

#[tokio::test]
async fn the_order_of_an_enum_and_sequences_that_stay_behind() {
    let mut rig = rig(Version::Postgres, Version::Postgres).await;
    rig.source
        .run(
            "CREATE TYPE state AS ENUM ('new', 'paid', 'delivered'); CREATE SCHEMA util; CREATE SEQUENCE util.bill; \
             CREATE TABLE t (id int PRIMARY KEY, s state CONSTRAINT ordered CHECK (s < 'paid' OR id > 0) \
             CONSTRAINT equal CHECK (s <> 'new' OR id <> 7))",
        )
        .await;
    rig.catch_up().await;
    assert_eq!(subjects(&rig).await, ["sequence util.bill", "check ordered"]);
}

#[tokio::test]
async fn the_deferral_of_a_key_that_the_sync_goes_by() {
    let mut rig = rig(Version::Postgres, Version::Postgres).await;
    rig.source.run("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL").await;
    rig.table()["key"] = json!(["id"]);
    rig.catch_up().await;
    assert_eq!(subjects(&rig).await, ["the deferral of unique key t_pkey"]);
}

#[tokio::test]
async fn a_foreign_key_that_mysql_would_refuse_is_named_beforehand() {
    let mut rig = rig(Version::MySql84, Version::MySql84).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, p INT, v INT AS (p + 1), CONSTRAINT up FOREIGN KEY (p) REFERENCES t (id) ON DELETE CASCADE)";
    rig.source.run(table).await;
    rig.catch_up().await;
    rig.call(&["cutover", "--print-sql"]).await.succeeded().says("foreign key up: it would change a column");
}

#[tokio::test]
async fn a_statement_that_the_sink_refuses_is_told_before_the_start_and_after_a_kill() {
    let mut rig = rig(Version::MySql57, Version::Postgres).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT CHECK (b > 0), KEY (a), CONSTRAINT loose FOREIGN KEY (b) REFERENCES t (a), \
        CONSTRAINT sound FOREIGN KEY (a) REFERENCES t (id))";
    rig.source.run(table).await;
    rig.catch_up().await;
    let proxy = Proxy::to(rig.sink_server.port).await;
    rig.spec["sink"]["postgres"]["port"] = json!(proxy.port);
    let validating = proxy.silence_after("VALIDATE CONSTRAINT");
    let mut command = rig.spawn(&["cutover"]);
    validating.await;
    assert!(command.log().contains("the sink has refused"), "{}", command.log());
    command.kill().await;
    proxy.switch(rig.sink_server.port);
    for _ in 0..2 {
        let omissions = omissions(&cut_over(&rig, &[]).await);
        assert!(matches!(&omissions[..], [it] if it.contains("foreign key loose: the sink says")), "{omissions:?}");
    }
}

#[tokio::test]
async fn a_rule_that_the_source_drops_after_prepare_must_go_from_the_target() {
    let mut rig = rig(Version::MySql84, Version::MySql84).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, CONSTRAINT low CHECK (id < 9))").await;
    rig.catch_up().await;
    cut_over(&rig, &["--prepare"]).await;
    rig.source.run("ALTER TABLE t DROP CHECK low; ALTER TABLE t ADD CONSTRAINT low CHECK (id < 99)").await;
    rig.call(&["cutover"]).await.failed().says("prepare again: check low").says("Nothing was changed");
    rig.sink.run("ALTER TABLE t DROP CHECK low").await;
    cut_over(&rig, &[]).await;
    rig.sink.run("INSERT t VALUES (50)").await;
    assert!(rig.sink.try_rows("INSERT t VALUES (99)").await.is_err());
}

#[tokio::test]
async fn rows_that_were_kept_move_the_counter_and_rule_out_the_way_back() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    rig.source.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY); INSERT t VALUES (1), (2)").await;
    rig.sink.run("SET ROLE writer; CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (3); RESET ROLE").await;
    rig.spec["sink"]["existingRows"] = json!("Keep");
    rig.catch_up().await;
    rig.call(&["cutover", "--reverse", &way_back(&rig)]).await.failed().says("has kept rows");
    rig.call(&["cutover"]).await.succeeded().says("extra ones were not looked for");
    assert_eq!(rig.sink.value("INSERT INTO t DEFAULT VALUES RETURNING id").await, "4");
}

#[tokio::test]
async fn a_way_back_that_would_lose_values_or_could_not_start_is_refused_before_the_fence() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, mail INT UNIQUE, secret INT); CREATE TABLE log (n INT)").await;
    rig.sink.run("SET ROLE writer; CREATE TABLE log (n int) PARTITION BY LIST (n); RESET ROLE").await;
    for (table, words) in [
        (json!({"name": rig.full_name("t"), "excludeColumns": ["secret"]}), "lose their excluded columns"),
        (json!({"name": rig.full_name("log")}), "is partitioned and has no primary key"),
    ] {
        *rig.table() = table;
        rig.catch_up().await;
        rig.call(&["cutover", "--reverse", &way_back(&rig)]).await.failed().says(words).says("Nothing was changed");
    }
}

#[tokio::test]
async fn a_way_back_that_a_value_has_stopped_goes_on_by_the_remedy_that_it_names() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    rig.source.run("CREATE TABLE t (id INT PRIMARY KEY, at DATETIME)").await;
    rig.spec["sink"]["types"] = json!({"datetime": "timestamp(3)"});
    rig.catch_up().await;
    let back = way_back(&rig);
    cut_over(&rig, &["--reverse", &back]).await;
    rig.sink.run("INSERT INTO t VALUES (1, '2020-01-01 00:00:00.5'), (2, NULL)").await;
    call_way_back(&rig, &["run", "--until-caught-up"]).await.failed().says("a revision above 0 in spec.resync");

    rig.sink.run("UPDATE t SET at = '2020-01-01'").await;
    let manifest = std::fs::read_to_string(&back).unwrap().replacen("spec:\n", "spec:\n  resync: [{revision: 1}]\n", 1);
    std::fs::write(&back, manifest).unwrap();
    call_way_back(&rig, &["run", "--until-caught-up"]).await.succeeded();
    assert_eq!(rig.source.count("SELECT COUNT(*) FROM t WHERE at = '2020-01-01'").await, 2);
}
