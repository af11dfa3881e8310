use super::event::Statement;
use super::statement::{Classifier, Meaning};
use crate::source::{ColumnChange, Item, Scope};

fn statement(sql: &str) -> Statement {
    Statement { text: sql.to_owned().into(), database: "d".into(), ..Statement::default() }
}

fn effects(statement: &Statement, classifier: &Classifier) -> String {
    let Meaning::Effects(items) = classifier.classify(statement) else { return "control".into() };
    let scope = |scope: &Scope| match scope {
        Scope::Table(table) => table.to_string(),
        Scope::Database(database) => format!("{database}.*"),
        Scope::Everything => "*".into(),
    };
    let words = items
        .iter()
        .filter(|item| !matches!(item, Item::ColumnsChanged(..) | Item::ForeignKeysChanged(_) | Item::Modelled(..)))
        .map(|item| match item {
            Item::Rows(_) => "rows".into(),
            Item::Truncated(table) => format!("truncated {table}"),
            Item::Created(table) => format!("created {table}"),
            Item::Indexed(table) => format!("indexed {table}"),
            Item::IndexDropped(table, index) => format!("unindexed {table} {index}"),
            Item::Repartitioned(table, _) => format!("repartitioned {table}"),
            Item::Swapped { table, by } => format!("swapped {table} for {by}"),
            Item::Redefined(within, _) => format!("redefined {}", scope(within)),
            Item::Altered(table, _) => format!("redefined {table}"),
            Item::Unreadable(within, problem) => {
                assert!(!problem.message.contains("secret"));
                format!("unreadable {}", scope(within))
            }
            Item::Described(_)
            | Item::Modelled(..)
            | Item::ColumnsChanged(..)
            | Item::ForeignKeysChanged(_)
            | Item::Unlogged(_) => {
                unreachable!("it says nothing of rows")
            }
        });
    words.collect::<Vec<_>>().join(", ")
}

fn check(cases: &[(&str, &str)]) {
    let classifier = Classifier { mariadb: true, ..Classifier::default() };
    for (sql, expected) in cases {
        assert_eq!(effects(&statement(sql), &classifier), *expected, "{sql}");
    }
}

#[test]
fn statements_about_other_things_have_no_effect() {
    let statements = [
        "",
        "# Dummy event",
        "CREATE USER 'table'@'%' IDENTIFIED BY 'secret'",
        "RENAME USER t TO u",
        "SET PASSWORD FOR t = 'secret'",
        "GRANT DROP ON TABLE t TO u",
        "CREATE OR REPLACE ALGORITHM=MERGE DEFINER=`table`@`%` SQL SECURITY DEFINER VIEW t AS SELECT 1",
        "CREATE DEFINER=`a`@`b` PROCEDURE p() BEGIN TRUNCATE TABLE t; DROP TABLE t; END",
        "/*!50003 CREATE*/ /*!50017 DEFINER=`a`@`b`*/ /*!50003 TRIGGER x BEFORE DELETE ON t FOR EACH ROW DELETE FROM u */",
        "DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`",
        "CREATE TEMPORARY TABLE t (a INT)",
        "CREATE SPATIAL REFERENCE SYSTEM 5000 NAME 'x'",
        "CREATE DATABASE IF NOT EXISTS d",
        "ALTER DATABASE d CHARACTER SET latin1",
        "ANALYZE TABLE t",
        "OPTIMIZE TABLE t",
        "FLUSH TABLES t",
    ];
    check(&statements.map(|sql| (sql, "")));
}

#[test]
fn alterations_that_leave_rows_alone_have_no_effect() {
    let clauses = [
        "DROP FOREIGN KEY g",
        "ADD CONSTRAINT CHECK (a > 0)",
        "ENGINE=InnoDB COMMENT 'DROP a, b' AUTO_INCREMENT=5",
        "ALTER COLUMN a SET DEFAULT 1, FORCE",
        "/*!40000 DISABLE KEYS */",
        "ADD PARTITION (PARTITION p VALUES LESS THAN (5))",
        "REORGANIZE PARTITION p, q INTO (PARTITION r VALUES LESS THAN (5))",
        "PARTITION BY KEY (a, b)",
    ];
    for clause in clauses {
        check(&[(&format!("ALTER TABLE t {clause}"), "")]);
    }
    check(&[
        ("ALTER TABLE t ADD CONSTRAINT f FOREIGN KEY (a) REFERENCES u (a)", "indexed d.t"),
        ("CREATE UNIQUE INDEX i ON t (a)", "indexed d.t"),
        ("ALTER TABLE t ADD INDEX i (a, b), ADD UNIQUE KEY (c), ALGORITHM=INPLACE, LOCK = NONE", "indexed d.t"),
    ]);
}

#[test]
fn any_other_alteration_redefines_the_table() {
    let clauses = [
        "ADD INDEX (a), ADD `index` INT",
        "ADD (a INT, b INT)",
        "DROP a",
        "DROP PRIMARY KEY",
        "ADD CONSTRAINT p PRIMARY KEY (a)",
        "ADD CONSTRAINT PRIMARY KEY (a)",
        "RENAME COLUMN a TO b",
        "CHANGE a b INT",
        "CONVERT TO CHARACTER SET latin1",
        "COMMENT='x' ENGINE=BLACKHOLE",
        "REORGANIZE PARTITION p INTO (PARTITION p VALUES IN (1))",
        "IMPORT TABLESPACE",
        "WAIT 5 SOMETHING NEW",
    ];
    for clause in clauses {
        check(&[(&format!("ALTER TABLE t {clause}"), "redefined d.t")]);
    }
}

#[test]
fn the_names_of_columns_are_read_from_an_alteration_that_is_not_understood() {
    let sql = "ALTER IGNORE TABLE t CHANGE IF EXISTS t.a `b` POINT CHECK (x IN (1, 2)), ADD INDEX (i), RENAME COLUMN c TO d, \
        ADD (e INT, f DECIMAL(3, 1)), ADD COLUMN IF NOT EXISTS g INT, DROP h, MODIFY i SERIAL";
    let Meaning::Effects(items) = Classifier::default().classify(&statement(sql)) else { panic!() };
    let [Item::ColumnsChanged(_, changes), Item::Redefined(..)] = &items[..] else { panic!() };
    let tell = |change: &ColumnChange| match change {
        ColumnChange::Added(name) => format!("+{name}"),
        ColumnChange::Changed { from, to } => format!("{from}>{to}"),
        ColumnChange::Dropped(name) => format!("-{name}"),
    };
    assert_eq!(changes.iter().map(tell).collect::<Vec<_>>(), ["a>b", "c>d", "+e", "+f", "-h", "i>i"]);
}

#[test]
fn a_statement_that_failed_halfway_is_not_followed() {
    for sql in ["TRUNCATE t", "ALTER TABLE t ADD a INT"] {
        let Meaning::Effects(items) = Classifier::default().classify(&Statement { has_failed: true, ..statement(sql) })
        else {
            panic!()
        };
        assert!(matches!(items.last(), Some(Item::Redefined(..))), "{sql}");
    }
}

#[test]
fn every_table_of_a_definition_is_named() {
    check(&[
        ("/* TRUNCATE u */ truncate -- x\n `e` . `a``.b`", "truncated e.a`.b"),
        ("/*!40000 TRUNCATE TABLE 1t*/", "truncated d.1t"),
        ("SET STATEMENT lock_wait_timeout=1 FOR /*M!100000 TRUNCATE */ t", "truncated d.t"),
        ("CREATE TABLE IF NOT EXISTS t (`select` INT)", "created d.t"),
        ("CREATE TABLE t AS SELECT * FROM u", "redefined d.t"),
        ("CREATE OR REPLACE TABLE t (a INT)", "redefined d.t"),
        ("DROP TABLE IF EXISTS `t`,e.u /* generated by server */", "redefined d.t, redefined e.u"),
        (
            "RENAME TABLE t TO e.u, v TO t",
            "swapped d.t for d.v, redefined d.t, redefined e.u, redefined d.v, redefined d.t",
        ),
        ("ALTER TABLE t DROP PARTITION p, q", "repartitioned d.t"),
        ("ALTER TABLE t ALGORITHM=INPLACE, TRUNCATE PARTITION ALL", "repartitioned d.t"),
        ("ALTER TABLE e.t ADD INDEX (a), RENAME TO u", "redefined d.u, redefined e.t"),
        ("ALTER TABLE t EXCHANGE PARTITION p WITH TABLE e.u WITHOUT VALIDATION", "redefined e.u, redefined d.t"),
        ("ALTER TABLE t CONVERT TABLE u TO PARTITION p VALUES IN (1)", "redefined d.u, redefined d.t"),
        ("ALTER IGNORE TABLE t ADD UNIQUE (a)", "redefined d.t"),
        ("ALTER TABLE t DROP INDEX IF EXISTS i, RENAME KEY j TO k", "unindexed d.t i, unindexed d.t j"),
        ("DROP INDEX `PRIMARY` ON e.t", "unindexed e.t PRIMARY"),
        ("CREATE OR REPLACE SEQUENCE t", "redefined d.t"),
        ("REPAIR TABLE t", "redefined d.t"),
        ("DROP SCHEMA IF EXISTS e", "redefined e.*"),
    ]);
}

#[test]
fn a_write_in_statement_format_names_its_tables() {
    check(&[
        ("INSERT LOW_PRIORITY IGNORE e.t SELECT 'secret' FROM u", "unreadable e.t"),
        ("REPLACE INTO t(a) VALUES (1)", "unreadable d.t"),
        ("LOAD DATA LOCAL INFILE 'table' IGNORE INTO TABLE `t`", "unreadable d.t"),
        (
            "UPDATE IGNORE t x JOIN e.u ON x.a = u.a, v SET a = 1, b = 2",
            "unreadable d.t, unreadable e.u, unreadable d.v",
        ),
        ("DELETE FROM t WHERE a IN (SELECT a FROM u)", "unreadable d.t"),
        ("DELETE x.* FROM (e.t AS x)", "unreadable d.x, unreadable e.t"),
        ("WITH c AS (SELECT 1) UPDATE t SET a = 1", "unreadable d.t"),
    ]);
}

#[test]
fn what_is_not_understood_reaches_every_table() {
    let statements = ["SELECT `d`.`f`('secret')", "SOMETHING secret", "CREATE GADGET secret", "TRUNCATE `é`", "XA GO"];
    check(&statements.map(|sql| (sql, "unreadable *")));
}

#[test]
fn the_session_decides_what_a_name_means() {
    let folding = Classifier { folds_names: true, ..Classifier::default() };
    assert_eq!(effects(&statement("TRUNCATE Shop.T"), &folding), "truncated shop.t");
    assert_eq!(effects(&Statement { sql_mode: 4, ..statement("TRUNCATE \"t\"") }, &folding), "truncated d.t");
    let temporary = Statement { uses_temporary_table: true, ..statement("TRUNCATE t") };
    assert_eq!(effects(&temporary, &folding), "unreadable d.t");
}
