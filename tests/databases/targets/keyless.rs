//! Servers that insist on a primary key, or make one up.

use std::sync::Arc;

use super::{assert_as_new, follow, printed};
use crate::support::{Rig, Server, Version};

/// One table starts with no key and one with a key. Each then gains one and loses it, in every way.
async fn keys_come_and_go(sink: &Arc<Server>) {
    let mut rig = Rig::between(Server::shared(Version::MySql84), sink.clone()).await;
    let setup = "CREATE TABLE a (id INT NOT NULL, my_row_id INT); CREATE TABLE b (id INT PRIMARY KEY, v INT); \
        INSERT a VALUES (1, 1), (1, 1), (2, 2); INSERT b VALUES (1, 1), (2, 1)";
    follow(&mut rig, setup).await;
    follow(&mut rig, "DELETE FROM a WHERE id = 1 LIMIT 1; UPDATE a SET my_row_id = 5").await.says(" 0 rows copied");
    follow(&mut rig, "ALTER TABLE a ADD PRIMARY KEY (id); ALTER TABLE b DROP PRIMARY KEY; INSERT b VALUES (1, 1)")
        .await;
    assert_as_new(&mut rig).await;
    rig.call(&["verify"]).await.succeeded();
    follow(&mut rig, "ALTER TABLE a DROP id; ALTER TABLE b ADD n INT AUTO_INCREMENT PRIMARY KEY").await;
    follow(&mut rig, "INSERT a VALUES (5); DELETE FROM b WHERE n = 1").await.says(" 0 rows copied");
    assert_eq!(printed(&mut rig.sink, "b").await.key, ["n"]);
}

#[tokio::test]
async fn mysql_requires_or_generates_keys() {
    let server = Arc::new(Server::start(Version::MySql84, &["--sql-require-primary-key=ON"]));
    keys_come_and_go(&server).await;
    let switch = "SET GLOBAL sql_require_primary_key = OFF, GLOBAL sql_generate_invisible_primary_key = ON, \
        GLOBAL show_gipk_in_create_table_and_information_schema = OFF";
    server.client().await.run(switch).await;
    keys_come_and_go(&server).await;

    // The source hides the key that it generates, and the user's target has got one of its own.
    let mut rig = Rig::between(server.clone(), server).await;
    rig.sink.run("CREATE TABLE own (id INT NOT NULL)").await;
    let setup = "CREATE TABLE t (id INT NOT NULL); INSERT t VALUES (1), (1), (2); \
        SET sql_generate_invisible_primary_key = OFF; CREATE TABLE own (id INT NOT NULL); INSERT own VALUES (1)";
    follow(&mut rig, setup).await;
    follow(&mut rig, "DELETE FROM t WHERE id = 1 LIMIT 1").await.says(" 0 rows copied");
    assert_eq!(printed(&mut rig.sink, "t").await.key, ["my_row_id"]);
    let change =
        "ALTER TABLE t DROP PRIMARY KEY, DROP my_row_id, ADD PRIMARY KEY (id); ALTER TABLE own ADD PRIMARY KEY (id)";
    follow(&mut rig, change).await;
    for table in ["t", "own"] {
        assert_eq!(printed(&mut rig.sink, table).await.key, ["id"]);
    }
}

#[tokio::test]
async fn mariadb_forces_keys() {
    let server = Arc::new(Server::start(Version::MariaDb, &[]));
    server.client().await.run("SET GLOBAL innodb_force_primary_key = ON").await;
    keys_come_and_go(&server).await;
}
