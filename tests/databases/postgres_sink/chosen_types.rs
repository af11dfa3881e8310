//! `sink.types`, `tables[].types`, and the source's own types.

use serde_json::json;

use super::{columns, differences, rig};
use crate::support::{Rig, Server, Version};

const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000";

async fn filled() -> Rig {
    let mut rig = rig().await;
    rig.sink.run("CREATE EXTENSION citext SCHEMA public; CREATE TYPE state AS ENUM ('new', 'done')").await;
    rig.source
        .run(&format!(
            "CREATE TABLE t (id CHAR(36) PRIMARY KEY, paid BOOL, stars TINYINT, at DATETIME(3), token BINARY(16), \
             mail VARCHAR(99), state ENUM('new', 'done'), KEY (mail)); \
             INSERT t VALUES ('{UUID}1', 1, 5, '2020-02-29 12:00:00.5', UUID_TO_BIN('{UUID}a'), 'Ann@x', 'new'), \
             ('{UUID}2', 0, 0, NULL, NULL, 'ann@x', 'done')"
        ))
        .await;
    rig
}

fn choose(rig: &mut Rig) {
    rig.spec["sink"]["types"] =
        json!({"tinyint(1)": "boolean", "datetime": "timestamptz", "CHAR(36)": "uuid", "varchar": "text"});
    rig.table()["types"] = json!({"token": "uuid", "mail": "citext", "state": "state"});
}

#[tokio::test]
async fn a_created_target_has_them_through_changes_and_repairs() {
    let mut rig = filled().await;
    choose(&mut rig);
    rig.call(&["check"]).await.succeeded();
    rig.call(&["plan"]).await.succeeded().says(r#""id" uuid NOT NULL"#);
    assert!(!rig.catch_up().await.stderr.contains("WARN"));
    let changes = format!(
        "ALTER TABLE t ADD seen TINYINT(1) NOT NULL DEFAULT 1, ADD n TINYINT(1) UNSIGNED, MODIFY at DATETIME(6); \
         UPDATE t SET id = '{UUID}3', paid = 1, mail = 'ANN@x' WHERE NOT paid"
    );
    rig.source.run(&changes).await;
    assert!(!rig.catch_up().await.stderr.contains("again"));
    assert_eq!(
        columns(&mut rig, "t").await.replace("public.", ""),
        "id uuid, paid boolean, stars smallint, at timestamp with time zone, token uuid, mail citext, state state, \
         seen boolean, n smallint"
    );
    rig.sink.run("SET TimeZone = 'Asia/Tokyo'").await;
    assert_eq!(
        rig.sink.rows("SELECT t::text FROM t ORDER BY id").await.concat(),
        [
            format!(r#"({UUID}1,t,5,"2020-02-29 21:00:00.5+09",{UUID}a,Ann@x,new,t,)"#),
            format!("({UUID}3,t,0,,,ANN@x,done,t,)")
        ]
    );
    assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));

    rig.sink.run(&format!("UPDATE t SET mail = 'ann@x' WHERE stars = 5; INSERT INTO t (id) VALUES ('{UUID}9')")).await;
    assert_eq!(differences(&rig, &["--repair"]).await, json!([0, 1, 1]));
    rig.spec["resync"] = json!([{"revision": 1}]);
    rig.catch_up().await;
    assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));
}

#[tokio::test]
async fn a_value_that_would_change_holds_its_table() {
    let mut rig = filled().await;
    choose(&mut rig);
    rig.catch_up().await;
    for (spoil, message, mend) in [
        ("id = UPPER(id)", "column id takes only UUIDs", "id = LOWER(id)"),
        ("id = REPLACE(id, '-', '')", "column id takes only UUIDs", "id = BIN_TO_UUID(UNHEX(id))"),
        ("paid = 2", "is held", "paid = 1"),
    ] {
        rig.source.run(&format!("UPDATE t SET {spoil}")).await;
        rig.try_catch_up().await.failed().says(message);
        rig.source.run(&format!("UPDATE t SET {mend}")).await;
        rig.catch_up().await;
        assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));
    }
}

#[tokio::test]
async fn a_column_of_32_characters_has_its_uuids_with_no_dashes() {
    let mut rig = rig().await;
    let bare = UUID.replace('-', "");
    rig.source
        .run(&format!("CREATE TABLE t (id CHAR(32) PRIMARY KEY); INSERT t VALUES ('{bare}1'), ('{bare}2')"))
        .await;
    rig.spec["sink"]["types"] = json!({"char(32)": "uuid"});
    rig.catch_up().await;
    rig.source.run(&format!("UPDATE t SET id = '{bare}a' WHERE id = '{bare}2'")).await;
    rig.catch_up().await;
    assert_eq!(rig.sink.rows("SELECT id FROM t ORDER BY id").await.concat(), [format!("{UUID}1"), format!("{UUID}a")]);
    assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));

    rig.source.run("UPDATE t SET id = UPPER(id)").await;
    rig.try_catch_up().await.failed().says("column id takes only UUIDs");
}

#[tokio::test]
async fn a_type_that_cannot_work_is_refused_before_anything_is_created() {
    let mut rig = filled().await;
    for (types, message) in [
        (json!({"at": "date"}), "would change the values of column at"),
        (json!({"at": "timestamptz(0)"}), "would change the values of column at"),
        (json!({"mail": "inet"}), "types asks for inet, which is no enum"),
        (json!({"id": "citext"}), "could merge keys that differ in column id"),
        (json!({"gone": "text"}), "types names the column gone"),
    ] {
        rig.table()["types"] = types;
        rig.call(&["check"]).await.failed().says(message);
        rig.try_catch_up().await.failed().says(message);
        assert!(!rig.sink.tables().await.contains(&"t".to_owned()));
    }
    rig.table()["types"] = json!({"mail": "text); DROP TABLE t; --"});
    rig.call(&["check"]).await.says("is no type. Write it like");
    rig.spec["sink"]["types"] = json!({"datetme": "text"});
    rig.call(&["check"]).await.says(r#""datetme" is no type of the source"#);
}

#[tokio::test]
async fn a_target_from_before_is_held_with_statements_that_work() {
    let mut rig = filled().await;
    rig.catch_up().await;
    rig.spec["sink"]["types"] = json!({"json": "json"});
    assert!(!rig.catch_up().await.stderr.contains("again"));
    choose(&mut rig);
    rig.try_catch_up().await.failed().says("column paid is smallint, and types asks for boolean");
    let report = rig.call(&["check"]).await.failed().text();
    rig.sink.run(&format!("SET TimeZone = 'Asia/Tokyo'; SET search_path = {}, public", rig.sink_database)).await;
    for (_, statement) in report.lines().filter_map(|line| line.split_once("or run: ")) {
        rig.sink.run(statement).await;
    }
    let unchanged = format!("SELECT count(*) FROM t WHERE at = '2020-02-29 12:00:00.5+00' AND token = '{UUID}a'");
    assert_eq!(rig.sink.count(&unchanged).await, 1);
    rig.catch_up().await;
    assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));
}

#[tokio::test]
async fn a_primary_key_of_citext_could_merge_rows_and_is_refused() {
    let mut rig = rig().await;
    rig.source.run("CREATE TABLE u (mail VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY)").await;
    rig.sink.run("CREATE EXTENSION citext; CREATE TABLE u (mail citext PRIMARY KEY)").await;
    rig.call(&["check"]).await.failed().says("key column mail can merge keys");
}

#[tokio::test]
async fn a_created_target_keeps_the_sources_types_where_the_sink_has_them() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
    let types = r#"CREATE TYPE "Role" AS ENUM ('user', 'admin'); CREATE EXTENSION hstore; CREATE EXTENSION citext"#;
    rig.sink.run(types).await;
    rig.source
        .run(&format!(
            r#"{types}; CREATE TYPE mood AS ENUM ('sad');
            CREATE TABLE t (id citext PRIMARY KEY, role "Role", roles "Role"[], tags hstore, mood mood);
            INSERT INTO t VALUES ('A', 'user', '{{user,admin}}', 'a=>1', 'sad')"#
        ))
        .await;
    assert!(!rig.catch_up().await.stderr.contains("TargetTooNarrow"));
    rig.source.run(r#"ALTER TABLE t ADD former "Role" DEFAULT 'admin'; UPDATE t SET tags = 'b=>2'"#).await;
    assert!(!rig.converge().await.stderr.contains("again"));
    let expected = r#"id text, role "Role", roles "Role"[], tags hstore, mood text, former "Role""#;
    assert_eq!(columns(&mut rig, "t").await, expected);
    assert_eq!(differences(&rig, &[]).await, json!([0, 0, 0]));

    rig.source.run(r#"ALTER TYPE "Role" ADD VALUE 'guest'"#).await;
    rig.source.run("UPDATE t SET role = 'guest'").await;
    rig.try_catch_up().await.failed().says("is held");
    rig.sink.run(r#"ALTER TYPE "Role" ADD VALUE 'guest'"#).await;
    rig.converge().await;
}

#[tokio::test]
async fn no_statement_is_printed_that_would_change_a_value() {
    let mut rig = filled().await;
    rig.source.run("UPDATE t SET id = UPPER(id)").await;
    rig.catch_up().await;
    for types in
        [json!({"at": "date"}), json!({"at": "timestamptz(0)"}), json!({"mail": "char(3)"}), json!({"id": "citext"})]
    {
        rig.table()["types"] = types;
        let report = rig.call(&["check"]).await.failed().text();
        assert!(!report.contains("ALTER TABLE"), "{report}");
    }
    rig.table()["types"] = json!({"id": "uuid"});
    let report = rig.call(&["check"]).await.failed().text();
    let statement = report.lines().find_map(|line| Some(line.split_once("or run: ")?.1)).unwrap();
    assert!(rig.sink.try_rows(statement).await.unwrap_err().to_string().contains("would change"));
}

#[tokio::test]
async fn a_column_can_be_named_before_it_comes() {
    let mut rig = filled().await;
    rig.catch_up().await;
    rig.table()["types"] = json!({"later": "uuid"});
    rig.call(&["check"]).await.succeeded().says("types names the column later");
    rig.catch_up().await;
    rig.source.run("ALTER TABLE t ADD later BINARY(16); UPDATE t SET later = token").await;
    assert!(!rig.catch_up().await.stderr.contains("again"));
    assert!(columns(&mut rig, "t").await.ends_with("later uuid"));
}

#[tokio::test]
async fn a_table_that_joins_a_target_does_not_undo_its_types() {
    let mut rig = filled().await;
    rig.source.run("CREATE TABLE u LIKE t").await;
    rig.spec["sink"]["sourceColumn"] = json!({"name": "origin"});
    let entry = |table| json!({"name": rig.full_name(table), "target": "t", "sourceValue": table});
    let (mut first, mut second) = (entry("t"), entry("u"));
    first["types"] = json!({"paid": "boolean"});
    rig.spec["sources"][0]["tables"] = json!([first]);
    rig.catch_up().await;
    rig.spec["sources"][0]["tables"] = json!([first, second]);
    rig.try_catch_up().await.failed().says("column paid has no entry in types here");
    assert!(columns(&mut rig, "t").await.contains("paid boolean"));
    second["types"] = first["types"].clone();
    rig.spec["sources"][0]["tables"] = json!([first, second]);
    rig.catch_up().await;
}

#[tokio::test]
async fn a_column_keeps_what_it_has_and_takes_no_other_extensions_values() {
    let mut rig = Rig::between(Server::shared(Version::Postgres), Server::shared(Version::Postgres)).await;
    let (role, extensions) = ("CREATE TYPE role AS ENUM ('user')", "CREATE EXTENSION seg; CREATE EXTENSION cube");
    rig.sink.run(extensions).await;
    let table = "CREATE TABLE t (id int PRIMARY KEY, roles role[], size seg); INSERT INTO t VALUES (1, '{user}', '1')";
    rig.source.run(&format!("{role}; {extensions}; {table}")).await;
    rig.catch_up().await;
    rig.sink.run(role).await;
    rig.source.run("ALTER TABLE t ADD n int; UPDATE t SET n = 1").await;
    rig.converge().await;
    assert_eq!(columns(&mut rig, "t").await, "id integer, roles text[], size seg, n integer");

    // A `seg` would round it.
    rig.source.run("ALTER TABLE t ALTER size TYPE cube USING '1.23456789'").await;
    rig.try_catch_up().await.failed().says("column size has a type that would change the source's values");
    rig.sink.run("ALTER TABLE t ALTER size TYPE text").await;
    rig.converge().await;
    rig.renew_sink().await;
    rig.sink.run(extensions).await;
    rig.table()["types"] = json!({"size": "seg"});
    rig.call(&["check"]).await.failed().says("which would change the values of column size");
}
