//! The command is killed right after each kind of statement that it sends to the sink, and is run again.

use serde_json::json;

use super::{call_way_back, cut_over, rig, shop, slots, way_back};
use crate::support::{Proxy, Rig, Version};

async fn kill_after(rig: &Rig, proxy: &Proxy, arguments: &[&str], text: &str) {
    let silence = proxy.silence_after(text);
    let mut command = rig.spawn(arguments);
    let end = async {
        while !command.has_ended() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let has_ended = tokio::select! { biased; () = silence => false, () = end => true };
    assert!(!has_ended, "it never sent {text}:\n{}", command.log());
    command.kill().await;
    proxy.switch(rig.sink_server.port);
}

async fn survives(old: Version, new: Version, [preparing, pausing, finishing]: [&[&str]; 3]) {
    let mut rig = rig(old, new).await;
    shop::install(&mut rig, false).await;
    rig.catch_up().await;
    let (proxy, dialect) = (Proxy::to(rig.sink_server.port).await, rig.sink_server.dialect());
    // The proxy must be able to read, and a login that the server has cached needs no encryption.
    rig.spec["sink"][dialect]["port"] = json!(proxy.port);
    rig.spec["sink"][dialect]["tls"] = json!({"mode": "Disabled"});
    let (back, mut round) = (way_back(&rig), 10);
    for text in preparing.iter().chain(&["baseline"]) {
        round += 1;
        shop::write_round(&mut rig.source, round).await;
        kill_after(&rig, &proxy, &["cutover", "--prepare"], text).await;
    }
    rig.catch_up().await;
    // With the lock, and no fence yet.
    kill_after(&rig, &proxy, &["cutover", "--reverse", &back], "FOR UPDATE").await;
    shop::write_round(&mut rig.source, round + 1).await;
    assert!(!rig.catch_up().await.text().contains("cut over"));
    let (accepted, wasted) = (shop::accepted(&mut rig.source).await, shop::waste_an_id(&mut rig.source).await);

    for text in ["owner = -1"].iter().chain(pausing).chain(&["Open"]) {
        kill_after(&rig, &proxy, &["cutover", "--reverse", &back], text).await;
        rig.call(&["run"]).await.succeeded().says("was cut over");
    }
    // The application does not wait for the command.
    shop::write_round(&mut rig.sink, round + 2).await;
    for text in finishing.iter().chain(&["Done"]) {
        kill_after(&rig, &proxy, &["cutover", "--reverse", &back], text).await;
    }
    std::fs::remove_file(&back).unwrap();
    cut_over(&rig, &["--reverse", &back]).await;

    shop::write_round(&mut rig.sink, round + 3).await;
    assert_eq!(rig.sink.count("SELECT MAX(id) FROM sale").await, wasted + 2);
    assert_eq!(shop::accepted(&mut rig.sink).await, accepted);
    if rig.sink.is_postgres() {
        let unfinished = "SELECT conname FROM pg_constraint WHERE NOT convalidated OR conname ^@ 'tablesync' \
            UNION ALL SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid";
        assert_eq!(rig.sink.rows(unfinished).await.concat(), [""; 0]);
    }
    assert!(!rig.source.is_postgres() || slots(&mut rig).await == 0);
    call_way_back(&rig, &["run", "--until-caught-up"]).await.succeeded();
    shop::expect_equal(&mut rig).await;
}

const INTO_POSTGRES: [&[&str]; 3] = [
    &["IS NOT NULL) NOT VALID", "VALIDATE CONSTRAINT", "\" SET NOT NULL", "CREATE UNIQUE INDEX CONCURRENTLY"],
    &[
        "CREATE SEQUENCE",
        "AS IDENTITY",
        "CHECK (",
        "FOREIGN KEY (",
        "CREATE OR REPLACE FUNCTION",
        "SELECT setval",
        "CREATE PUBLICATION",
        "ADD TABLE ONLY",
    ],
    &["VALIDATE CONSTRAINT"],
];

#[tokio::test]
async fn from_mysql_to_postgres() {
    survives(Version::MySql84, Version::Postgres, INTO_POSTGRES).await;
}

#[tokio::test]
async fn from_postgres_to_postgres() {
    survives(Version::Postgres, Version::Postgres, INTO_POSTGRES).await;
}

#[tokio::test]
async fn from_mysql_to_mysql() {
    survives(Version::MySql84, Version::MySql84, [&["MODIFY `id`"], &["` FOREIGN KEY (", "AUTO_INCREMENT = "], &[]])
        .await;
}
