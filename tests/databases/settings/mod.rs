//! Servers as clouds and administrators set them up, and the errors that they give.

mod errors;
mod logins;
mod mysql;
mod postgres;

use crate::support::Rig;

/// One table with a key and one with none, in SQL that every server takes.
async fn fill(rig: &mut Rig) {
    let numbers = crate::support::numbers(300);
    let tables = "CREATE TABLE t (id int PRIMARY KEY, v varchar(20)); CREATE TABLE bare (id int, v varchar(20))";
    rig.source.run(&format!("{tables}; INSERT INTO t SELECT n, 'a' FROM {numbers}")).await;
    if rig.source.is_postgres() {
        rig.source.run("ALTER TABLE bare REPLICA IDENTITY FULL").await;
    }
    rig.source.run("INSERT INTO bare VALUES (1, NULL), (2, '')").await;
}

/// What `check` passes, `run` copies and streams, and `verify` finds equal.
async fn sync_through(rig: &mut Rig) {
    rig.call(&["check"]).await.succeeded();
    rig.converge().await;
    rig.source.run("UPDATE t SET v = 'b' WHERE id > 100; DELETE FROM t WHERE id < 5").await;
    assert!(!rig.converge().await.stderr.contains("copying a table"));
    rig.call(&["verify"]).await.succeeded();
}
