//! Updates of many rows whose large values the log leaves out.

use super::{converge_by_log, into_mysql, into_postgres, large};

#[tokio::test]
async fn each_row_of_a_patch_gets_its_own_values() {
    for mut rig in [into_mysql().await, into_postgres().await] {
        let columns = "big int8, price numeric(30, 10), ratio float8, name text, at timestamp, raw bytea, body text";
        rig.source.run(&format!("CREATE TABLE one (id int PRIMARY KEY, {columns})")).await;
        rig.source
            .run(&format!("CREATE TABLE two (id int, tag varchar(9) DEFAULT 'é', {columns}, PRIMARY KEY (tag, id))"))
            .await;
        for table in ["one", "two"] {
            let body = large(200, "id");
            rig.source
                .run(&format!("INSERT INTO {table} (id, body) SELECT id, {body} FROM generate_series(1, 250) id"))
                .await;
        }
        rig.converge().await;
        // The stream must have passed the copy before it patches rows in place.
        rig.source.run("UPDATE one SET big = 0 WHERE id = 1").await;
        converge_by_log(&mut rig).await;
        for table in ["one", "two"] {
            let update = format!(
                "UPDATE {table} SET big = NULLIF(id % 7 - 3, 0) * 3000000000000000001, price = id * 1e17 / 7, \
                 ratio = 1e-30::float8 ^ (id % 2) * id / 3, name = NULLIF(repeat('''\\😀', id % 5), ''), \
                 at = '2025-01-01'::timestamp + id * interval '1.000001 s', raw = int4send(id - 100)"
            );
            rig.source.run(&update).await;
        }
        converge_by_log(&mut rig).await;
        // MySQL prints such numbers with a digit less than it stores, so they are compared as numbers.
        rig.source.run("UPDATE one SET ratio = 1e-300::float8 * id / 3").await;
        rig.catch_up().await;
        rig.call(&["verify"]).await.succeeded();
    }
}
