//! Databases as people have them: other encodings and currencies, heirs, and tables that the user may not read.

use std::process::Command;
use std::sync::Arc;

use serde_json::json;

use super::{await_hold, converge_by_log, into_mysql};
use crate::support::{PASSWORD, Rig, SOURCE_USER, Server, Version};

/// Makes the source's database anew, with these options.
async fn recreate(rig: &mut Rig, options: &str) {
    let name = rig.database.clone();
    rig.source = rig.source_server.client().await;
    rig.source.run(&format!("DROP DATABASE {name} (FORCE)")).await;
    rig.source.run(&format!("CREATE DATABASE {name} TEMPLATE template0 {options}")).await;
    rig.source = rig.source_server.client_in(&name).await;
    rig.source.run(&format!("CREATE SCHEMA {name}; GRANT CREATE ON DATABASE {name} TO {SOURCE_USER}")).await;
}

#[tokio::test]
async fn a_byte_that_is_no_text_holds_only_its_table() {
    for (encoding, byte) in [("SQL_ASCII", r"\xe9"), ("WIN1252", r"\x81")] {
        let mut rig = into_mysql().await;
        recreate(&mut rig, &format!("ENCODING '{encoding}' LOCALE 'C'")).await;
        let setup = "CREATE TABLE bad (id int PRIMARY KEY, s text); CREATE TABLE good (id int PRIMARY KEY, \"é\" text); \
            CREATE TABLE spared (id int PRIMARY KEY, s text)";
        rig.source.run(setup).await;
        let spared = json!({"name": rig.full_name("spared"), "excludeColumns": ["s"]});
        rig.spec["sources"][0]["tables"].as_array_mut().unwrap().push(spared);
        rig.catch_up().await;
        let rows = format!(
            "INSERT INTO bad VALUES (1, E'caf{byte}'); INSERT INTO spared TABLE bad; INSERT INTO good VALUES (1, 'café €')"
        );
        rig.source.run(&rows).await;
        let log = rig.try_catch_up().await.failed().says("ValueRejected").says("UTF8").stderr;
        assert!(!log.contains("spared"), "{log}");
        rig.compare("good").await.unwrap();
        assert_eq!(rig.sink.rows("SELECT * FROM spared").await, [["1"]]);
        rig.source.run("UPDATE bad SET s = 'café'").await;
        rig.catch_up().await;
        rig.compare("bad").await.unwrap();
    }
}

#[tokio::test]
async fn a_byte_that_is_no_text_in_the_catalog_holds_only_its_table() {
    let mut rig = into_mysql().await;
    recreate(&mut rig, "ENCODING 'SQL_ASCII' LOCALE 'C'").await;
    let setup = r"CREATE TYPE drink AS ENUM ('tea', E'caf\xe9'); CREATE TABLE good (id int PRIMARY KEY, d drink);
        CREATE TABLE bad (id int PRIMARY KEY); INSERT INTO bad VALUES (1);
        DO $$ BEGIN EXECUTE format('CREATE TABLE public.%I ()', E'caf\xe9'); END $$";
    rig.source.run(setup).await;
    rig.call(&["check"]).await.succeeded();
    rig.catch_up().await;
    rig.source.run(r"ALTER TABLE bad ADD c text DEFAULT E'caf\xe9'; INSERT INTO good VALUES (1, 'tea')").await;
    rig.try_catch_up().await.failed().says("ValueRejected");
    rig.compare("good").await.unwrap();
    assert_eq!(rig.sink.count("SELECT COUNT(c) FROM bad").await, 0);
}

/// Gives the server a locale whose currency has this many decimals.
fn locale(server: &Server, decimals: u8) -> String {
    let (folder, name) = (&server.folder, format!("decimals{decimals}"));
    let definition = format!(
        "LC_MONETARY\nint_curr_symbol \"JPY \"\ncurrency_symbol \"Y\"\nmon_decimal_point \".\"\nmon_thousands_sep \",\"\n\
         mon_grouping 3\npositive_sign \"\"\nnegative_sign \"-\"\nint_frac_digits {decimals}\nfrac_digits {decimals}\n\
         p_cs_precedes 1\np_sep_by_space 0\nn_cs_precedes 1\nn_sep_by_space 0\np_sign_posn 1\nn_sign_posn 1\nEND LC_MONETARY\n"
    );
    let (source, compiled) = (folder.join("definition"), folder.join(&name));
    std::fs::write(&source, definition).unwrap();
    // It reports the other categories as missing, and writes this one.
    let output = Command::new("localedef").arg("-ci").arg(source).arg(&compiled).output().unwrap();
    assert!(compiled.join("LC_MONETARY").exists(), "{output:?}");
    name
}

#[tokio::test]
async fn money_has_the_decimals_of_the_databases_currency() {
    let server = Server::shared(Version::Postgres);
    let (whole, thousandths) = (locale(&server, 0), locale(&server, 3));
    for sink in [Server::sink(), Server::shared(Version::Postgres)] {
        let mut rig = Rig::between(server.clone(), sink).await;
        let database = rig.database.clone();
        let set = |locale: &str| {
            format!("ALTER DATABASE {database} SET lc_monetary = '{locale}'; SET lc_monetary = '{locale}'")
        };
        let setup =
            "CREATE TABLE t (price money PRIMARY KEY); INSERT INTO t SELECT n * 1000 FROM generate_series(-2, 6) n";
        rig.source.run(&format!("{}; {setup}", set(&whole))).await;
        rig.spec["snapshot"] = json!({"splitSize": 2});
        for (statements, is_followed) in [
            ("SELECT".into(), false),
            ("UPDATE t SET price = 7 WHERE price = 1000::money; ALTER TABLE t ADD fee money DEFAULT 5".into(), true),
            (set(&thousandths), false),
        ] {
            rig.source.run(&statements).await;
            let log = rig.catch_up().await.stderr;
            assert_eq!(log.contains("copying a table"), !is_followed, "{log}");
            let amounts = rig.source.rows("SELECT price::numeric FROM t ORDER BY 1").await;
            assert_eq!(rig.sink.rows("SELECT price FROM t ORDER BY 1").await, amounts);
        }
        assert_eq!(rig.sink.rows("SELECT DISTINCT fee FROM t").await, [["0.005"]]);
        rig.call(&["verify"]).await.succeeded();
        rig.source.run("ALTER TABLE t ADD prices money[]").await;
        rig.try_catch_up().await.failed().says("column prices").says("lc_monetary");
    }
}

#[tokio::test]
async fn money_goes_into_no_sink_whose_currency_has_other_decimals() {
    let own = Arc::new(Server::start(Version::Postgres, &[]));
    let mut rig = Rig::between(Server::shared(Version::Postgres), own.clone()).await;
    rig.source.run("CREATE TABLE t (id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, 10)").await;
    let database = rig.sink_database.clone();
    rig.sink.run(&format!("ALTER DATABASE {database} SET lc_monetary = '{}'", locale(&own, 0))).await;
    rig.call(&["check"]).await.failed().says("the sink's lc_monetary");
    rig.try_catch_up().await.failed().says("the sink's lc_monetary");
    rig.sink.run("CREATE TABLE t (id int PRIMARY KEY, price money)").await;
    rig.try_catch_up().await.failed().says("the sink's lc_monetary");
    rig.sink.run("ALTER TABLE t ALTER price TYPE text").await;
    rig.catch_up().await;
    assert_eq!(rig.sink.value("SELECT price FROM t").await, "$10.00");
}

#[tokio::test]
async fn a_parent_is_held_until_the_spec_routes_or_excludes_each_heir() {
    let mut rig = into_mysql().await;
    rig.source.run("CREATE TABLE t (id int PRIMARY KEY); CREATE SCHEMA chunks").await;
    let worker = rig.start();
    rig.await_phase("t", "Streaming").await;
    let heirs = "CREATE TABLE chunks.t1 (PRIMARY KEY (id)) INHERITS (t); CREATE TABLE chunks.t2 () INHERITS (chunks.t1); \
        INSERT INTO chunks.t1 VALUES (1)";
    rig.source.run(heirs).await;
    await_hold(&rig, &worker, "t", "TableNotFound").await;
    worker.stop().await;
    rig.call(&["check"]).await.failed().says("chunks.t1, chunks.t2");
    rig.call(&["verify"]).await.failed();
    rig.spec["sources"][0]["tables"].as_array_mut().unwrap().push(json!({"name": "chunks.t1"}));
    rig.try_catch_up().await.failed().says("chunks.t2");
    rig.spec["sources"][0]["exclude"] = json!([r"chunks\.t2"]);
    rig.catch_up().await;
    assert_eq!(rig.sink.rows("SELECT * FROM t1").await, [["1"]]);
}

#[tokio::test]
async fn a_pattern_passes_over_nothing_in_silence() {
    let mut rig = into_mysql().await;
    let role = format!("{}_guest", rig.database);
    let setup = format!(
        "CREATE TABLE closed (id int PRIMARY KEY, n int); CREATE TABLE partly (LIKE closed INCLUDING ALL); \
         CREATE TABLE guarded (LIKE closed INCLUDING ALL); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; \
         INSERT INTO closed VALUES (1, 1); INSERT INTO partly TABLE closed; INSERT INTO guarded TABLE closed; \
         CREATE ROLE {role} LOGIN REPLICATION PASSWORD '{PASSWORD}' IN ROLE pg_read_all_stats; \
         GRANT SELECT (id) ON partly TO {role}; CREATE PUBLICATION own FOR TABLE closed, partly, guarded; \
         CREATE FOREIGN DATA WRAPPER nothing; CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing; \
         CREATE FOREIGN TABLE far (id int) SERVER nowhere; CREATE MATERIALIZED VIEW summary AS SELECT 1; \
         CREATE TABLE public.whole (id int) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF public.whole DEFAULT"
    );
    rig.source.run(&setup).await;
    (rig.user, rig.spec["sources"][0]["postgres"]["publication"]) = (role, json!("own"));
    rig.try_catch_up()
        .await
        .failed()
        .says("GRANT SELECT ON")
        .says("a foreign table")
        .says("summary")
        .says("public.whole");
    let said = rig.call(&["check"]).await.failed().says("summary").says("public.whole").text();
    for remedy in said.lines().filter_map(|line| Some(line.split_once("Run: ")?.1)) {
        rig.source.run(remedy).await;
    }
    rig.spec["sources"][0]["exclude"] = json!([r".*\.far"]);
    rig.converge().await;
    rig.source.run("UPDATE guarded SET n = 2").await;
    converge_by_log(&mut rig).await;
}
