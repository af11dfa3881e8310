//! What a created target gets, and what is said of the rest.

use serde_json::json;

use super::{cut_over, omissions, rig};
use crate::support::{Client, Version};

async fn outcomes(client: &mut Client, statements: &[String]) -> Vec<(String, bool)> {
    let mut outcomes = Vec::new();
    for statement in statements {
        outcomes.push((statement.clone(), client.try_rows(statement).await.is_ok()));
    }
    outcomes
}

#[tokio::test]
async fn translated_checks_and_keys_take_and_refuse_the_same_rows() {
    let rules = [
        ("v VARCHAR(9), CHECK (v IN ('on', 'off'))", "'on' 'ON' 'of'"),
        ("v VARCHAR(9) COLLATE utf8mb4_bin, CHECK (v <> 'on')", "'on' 'ON' CONCAT('on',CHR32)"),
        ("v VARCHAR(9), CHECK (v LIKE 'a\\\\_%' AND CHAR_LENGTH(TRIM(v)) BETWEEN 3 AND 4)", "'A_b' 'abc' 'a_' 'a_bcd'"),
        ("v VARCHAR(9), CHECK (v REGEXP '^[a-c]+\\\\d$')", "'Ab1' 'ad1' NULL"),
        ("v SMALLINT, CHECK (v * v < 1000000 AND NOT v % 2)", "998 999 1000 -2"),
        ("v BOOL, CHECK (v = 1 OR v IS NULL)", "TRUE FALSE NULL"),
        ("v DATE, CHECK (v >= '2020-01-01')", "'2020-01-01' '2019-12-31'"),
        (
            "v DECIMAL(4,1) UNSIGNED, CHECK (CASE WHEN v > 5 THEN v < 9 ELSE COALESCE(v, 3) <> 3 END = 1)",
            "6 9 3 -1 NULL",
        ),
        ("v MEDIUMINT", "8388607 8388608 -8388609"),
        ("v YEAR", "1901 1900"),
        ("v SET('a', 'b')", "'' 'a,b' 'c'"),
        ("v VARBINARY(2)", "'ab' 'abc'"),
        ("v TEXT, UNIQUE (v(2))", "'abc' 'ABd' 'ac'"),
        ("v INT, UNIQUE ((ABS(v)))", "1 -1 2 NULL NULL"),
        ("v VARCHAR(9) PRIMARY KEY", "'bob' 'Bob' 'bo'"),
        ("v VARCHAR(9) COLLATE utf8mb4_bin UNIQUE", "'a' 'A' CONCAT('a',CHR32)"),
        ("v INT UNIQUE", "1 1 NULL NULL"),
    ];
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    rig.spec["sink"]["types"] = json!({"tinyint(1)": "boolean"});
    let mut inserts = Vec::new();
    for (at, (rule, values)) in rules.iter().enumerate() {
        rig.source.run(&format!("CREATE TABLE t{at} ({rule})")).await;
        inserts.extend(
            values.split(' ').map(|value| format!("INSERT INTO t{at} VALUES ({})", value.replace("CHR32", "' '"))),
        );
    }
    rig.catch_up().await;
    assert_eq!(omissions(&cut_over(&rig, &[]).await), [""; 0]);
    let expected = outcomes(&mut rig.source, &inserts).await;
    assert!(expected.iter().filter(|(_, is_taken)| !is_taken).count() >= rules.len());
    assert_eq!(outcomes(&mut rig.sink, &inserts).await, expected);
}

#[tokio::test]
async fn on_update_stamps_only_a_row_that_changes_and_yields_to_a_value() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, v JSON, kind ENUM('x', 'y') NOT NULL, ref CHAR(36) DEFAULT (UUID()), \
        tags JSON DEFAULT (JSON_ARRAY()), at DATETIME ON UPDATE CURRENT_TIMESTAMP)";
    rig.source
        .run(&format!("{table}; INSERT t (id, at) VALUES (1, '2000-01-01'), (2, '2000-01-01'), (3, '2000-01-01')"))
        .await;
    rig.catch_up().await;
    cut_over(&rig, &[]).await;
    rig.sink.run("UPDATE t SET v = v; UPDATE t SET v = '1' WHERE id = 2; UPDATE t SET v = '1', at = '2001-01-01' WHERE id = 3").await;
    let years = "SELECT least(extract(year FROM at), 2020) FROM t ORDER BY id";
    assert_eq!(rig.sink.rows(years).await.concat(), ["2000", "2020", "2001"]);
    for _ in 0..20 {
        let touch = "UPDATE t SET v = to_jsonb(clock_timestamp()) WHERE id = 2 RETURNING at <= now()";
        assert_eq!(rig.sink.value(touch).await, "t");
    }
    assert_eq!(
        rig.sink.rows("INSERT INTO t (id) VALUES (4) RETURNING kind, length(ref), tags").await.concat(),
        ["x", "36", "[]"]
    );
}

#[tokio::test]
async fn what_cannot_be_carried_over_is_listed_and_stops_nothing_else() {
    let mut rig = rig(Version::MySql84, Version::Postgres).await;
    rig.source
        .run(
            "SET sql_mode = '', foreign_key_checks = 0; CREATE TABLE gone (id INT PRIMARY KEY); \
             CREATE TABLE t (id INT PRIMARY KEY, parent INT, other INT, day DATE NOT NULL DEFAULT '0000-00-00', \
                 name VARCHAR(9) NOT NULL, secret INT DEFAULT 4711, hash CHAR(32) AS (MD5(name)), FULLTEXT words (name), \
                 CONSTRAINT odd CHECK (SOUNDEX(name) <> 'x'), CONSTRAINT hidden CHECK (secret <> 4712), CONSTRAINT fine CHECK (id > 0), \
                 CONSTRAINT orphans FOREIGN KEY (parent) REFERENCES t (id), CONSTRAINT away FOREIGN KEY (other) REFERENCES gone (id)); \
             INSERT t (id, parent, name) VALUES (1, 9, 'a'); CREATE PROCEDURE p() DO 0; \
             CREATE TRIGGER stamp BEFORE INSERT ON t FOR EACH ROW SET NEW.other = NULL",
        )
        .await;
    *rig.table() = json!({"name": rig.full_name("t"), "excludeColumns": ["secret"]});
    rig.spec["sink"]["unrepresentable"] = json!("WriteNull");
    rig.catch_up().await;
    let script =
        rig.call(&["cutover", "--print-sql"]).await.succeeded().says("t: check odd: it cannot be translated").stdout;
    assert!(!script.contains("471"), "{script}");
    assert_eq!(rig.sink.count("SELECT count(*) FROM _tablesync_cutovers").await, 0);

    let omissions = omissions(&cut_over(&rig, &[]).await);
    let subjects: Vec<_> = omissions.iter().map(|it| it.trim_start_matches("t: ").split(':').next().unwrap()).collect();
    assert_eq!(
        subjects,
        [
            "procedure p",
            "NOT NULL of column day",
            "check hidden",
            "check odd",
            "foreign key away",
            "foreign key orphans",
            "index words",
            "the default of column day",
            "the formula of column hash",
            "trigger stamp",
            "table gone",
        ],
        "{omissions:#?}"
    );
    for refused in ["(2, NULL, NULL)", "(0, NULL, 'b')", "(2, 9, 'b')"] {
        assert!(
            rig.sink.try_rows(&format!("INSERT INTO t (id, parent, name) VALUES {refused}")).await.is_err(),
            "{refused}"
        );
    }
    rig.sink.run("INSERT INTO t (id, parent, name) VALUES (2, 1, 'b')").await;
}

#[tokio::test]
async fn a_postgres_schema_arrives_as_it_was_and_so_does_its_printed_script() {
    const DESCRIPTION: &str = "SELECT conname || ' ' || pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = current_schema()::regnamespace \
        AND conname !~ 'tablesync' AND contype <> 'n' UNION ALL SELECT replace(indexdef, current_schema(), '') FROM pg_indexes \
        WHERE schemaname = current_schema() AND tablename !~ 'tablesync' \
        UNION ALL SELECT concat_ws(' ', table_name, column_name, is_nullable, column_default, identity_generation, domain_name) \
        FROM information_schema.columns WHERE table_schema = current_schema() AND table_name !~ 'tablesync' \
        UNION ALL SELECT concat_ws(' ', sequencename, increment_by, nextval(quote_ident(sequencename))) FROM pg_sequences ORDER BY 1";
    let types = r#"CREATE TYPE "Mood" AS ENUM ('up', 'down'); CREATE DOMAIN rating AS int CHECK (VALUE < 6)"#;
    for by_script in [false, true] {
        let mut rig = rig(Version::Postgres, Version::Postgres).await;
        rig.sink.run(types).await;
        rig.source
            .run(&format!(
                r#"{types}; CREATE SEQUENCE invoice INCREMENT 10; CREATE SEQUENCE falling INCREMENT -1; SELECT setval('falling', -7, false);
                CREATE TABLE "Room" (id int GENERATED ALWAYS AS IDENTITY (INCREMENT 2) PRIMARY KEY, "Code" text NOT NULL UNIQUE,
                    mood "Mood" NOT NULL DEFAULT 'up' CHECK (mood <> 'down' OR id > 5), stars rating, tags text[] DEFAULT '{{}}',
                    number text DEFAULT 'R-' || nextval('invoice'));
                CREATE INDEX by_tag ON "Room" USING gin (tags); CREATE INDEX "by mood" ON "Room" (mood);
                CREATE INDEX falling_code ON "Room" ("Code" DESC) INCLUDE (stars);
                CREATE TABLE booking (id bigserial PRIMARY KEY, room text REFERENCES "Room" ("Code") ON UPDATE CASCADE, during int4range,
                    bill int DEFAULT nextval('invoice'), EXCLUDE USING gist (during WITH &&));
                CREATE TABLE seat (place int PRIMARY KEY DEFERRABLE); ALTER TABLE seat REPLICA IDENTITY FULL;
                INSERT INTO "Room" ("Code") VALUES ('a'), ('b'); INSERT INTO booking (room, during) VALUES ('a', '[1,3)');
                ALTER TABLE booking ADD CONSTRAINT new_rows CHECK (room <> 'a') NOT VALID"#
            ))
            .await;
        rig.catch_up().await;
        if by_script {
            rig.sink.run("SET ROLE writer").await;
            for statement in cut_over(&rig, &["--print-sql"]).await["statements"].as_array().unwrap() {
                rig.sink.run(statement["sql"].as_str().unwrap()).await;
            }
        } else {
            assert_eq!(omissions(&cut_over(&rig, &[]).await), [""; 0]);
        }
        assert_eq!(rig.sink.rows(DESCRIPTION).await, rig.source.rows(DESCRIPTION).await);
    }
}

#[tokio::test]
async fn a_mysql_schema_arrives_as_it_was() {
    let mut rig = rig(Version::MySql84, Version::MySql84).await;
    rig.source
        .run(
            "CREATE TABLE t (id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, parent INT, name VARCHAR(99) NOT NULL DEFAULT 'a''b' COMMENT 'x', \
                 at TIMESTAMP NOT NULL, body TEXT DEFAULT ('none'), n INT INVISIBLE, UNIQUE lowered ((LOWER(name))), \
                 UNIQUE start (name(5)), FULLTEXT words (body), CHECK (n > 0), FOREIGN KEY (parent) REFERENCES t (id) ON UPDATE CASCADE); \
             SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; INSERT t (id, at) VALUES (0, NOW()); ALTER TABLE t AUTO_INCREMENT = 77",
        )
        .await;
    rig.catch_up().await;
    assert_eq!(omissions(&cut_over(&rig, &[]).await), [""; 0]);
    rig.compare("t").await.unwrap();
    let lines = async |client: &mut Client| {
        let shown = client.rows("SHOW CREATE TABLE t").await.remove(0).remove(1).replace(" ROW_FORMAT=DYNAMIC", "");
        // A created target names the encoding at each column.
        let shown = regex::Regex::new(r" CHARACTER SET \w+ COLLATE \w+").unwrap().replace_all(&shown, "");
        shown.lines().map(|line| line.trim_end_matches(',').to_owned()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(lines(&mut rig.sink).await, lines(&mut rig.source).await);
}

#[tokio::test]
async fn a_trigger_that_was_dropped_from_a_mysql_target_comes_back() {
    let mut rig = rig(Version::MySql84, Version::MySql84).await;
    let table = "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9))";
    let trigger = "CREATE TRIGGER mark BEFORE INSERT ON t FOR EACH ROW BEGIN SET NEW.v = CONCAT(NEW.v, ''';'); END";
    rig.source.run(&format!("{table}; {trigger}; INSERT t VALUES (1, 'a')")).await;
    rig.sink.run(table).await;
    rig.converge().await;
    let definer = "t: trigger mark's definer: it now runs as the sink's user, which must stay";
    assert_eq!(omissions(&cut_over(&rig, &[]).await), [definer]);
    assert_eq!(rig.sink.rows("INSERT t VALUES (2, 'b'); SELECT v FROM t").await.concat(), ["a';", "b';"]);
}

#[tokio::test]
async fn from_postgres_a_mysql_target_gets_its_keys_counters_and_constants() {
    let mut rig = rig(Version::Postgres, Version::MySql84).await;
    rig.source
        .run(
            "CREATE TABLE t (id serial PRIMARY KEY, parent int REFERENCES t, name varchar(9) UNIQUE, note text DEFAULT 'it''s', \
             is_new boolean DEFAULT true, n int DEFAULT -1 CONSTRAINT small CHECK (n < 9), at timestamptz NOT NULL DEFAULT now()); \
             INSERT INTO t (name) VALUES ('a'); SELECT nextval('t_id_seq')",
        )
        .await;
    rig.catch_up().await;
    assert_eq!(omissions(&cut_over(&rig, &[]).await), ["t: check small: it cannot be translated"]);
    let added = rig.sink.rows("INSERT t (name) VALUES ('b'); SELECT id, note, is_new, n FROM t WHERE name = 'b'").await;
    assert_eq!(added.concat(), ["3", "it's", "1", "-1"]);
    assert!(rig.sink.try_rows("INSERT t (name) VALUES ('b')").await.is_err());
    assert!(rig.sink.try_rows("INSERT t (parent) VALUES (9)").await.is_err());
}
