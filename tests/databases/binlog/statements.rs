//! Statements as real servers log them. The classifier's unit tests cover the grammar.

use super::{Tail, on_servers};
use crate::support::{Server, Version};

on_servers!(statements_about_other_things_leave_no_trace);
async fn statements_about_other_things_leave_no_trace(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), "CREATE TABLE t (id INT PRIMARY KEY, v INT)").await;
    let sql = "CREATE USER $db IDENTIFIED BY 'x'; GRANT SELECT ON t TO $db; SET PASSWORD FOR $db = ''; \
        REVOKE SELECT ON t FROM $db; DROP USER $db; CREATE VIEW w AS SELECT id FROM t; ALTER VIEW w AS SELECT v FROM t; \
        DROP VIEW w; CREATE TRIGGER bump BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v + 1; \
        CREATE PROCEDURE p() TRUNCATE t; DROP PROCEDURE p; CREATE FUNCTION f() RETURNS INT DETERMINISTIC RETURN 1; \
        CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM t; DROP EVENT e; \
        ANALYZE TABLE t; OPTIMIZE TABLE t; FLUSH TABLES t; FLUSH PRIVILEGES; ALTER DATABASE $db CHARSET latin1; \
        CREATE INDEX i ON t (v); ALTER TABLE t COMMENT 'x'; /*!999999 TRUNCATE t */ ALTER TABLE t FORCE; \
        CREATE TEMPORARY TABLE t (a INT); TRUNCATE t; DROP TABLE t; \
        SET @a = 1 /*!50700 , binlog_rows_query_log_events = ON */; INSERT t VALUES (1, 1)";
    let sql = if version == Version::MariaDb { sql.into() } else { sql.replace("/*!999999", "/*!99999") };
    assert_eq!(tail.story(&sql).await, ["Insert t 1,2"]);
}

on_servers!(definitions_name_their_tables);
async fn definitions_name_their_tables(version: Version) {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, KEY i (id)); \
        CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id) \
        (PARTITION old VALUES LESS THAN (10), PARTITION rest VALUES LESS THAN MAXVALUE)";
    let mut tail = Tail::start(&Server::shared(version), setup).await;
    let cases: [(&str, &[&str]); 8] = [
        ("USE mysql; /* first */ truncate $db . `t`; USE $db", &["Truncated t"]),
        ("DROP INDEX i ON t", &["IndexDropped t i"]),
        ("ALTER TABLE p EXCHANGE PARTITION old WITH TABLE t", &["Redefined t", "Redefined p"]),
        ("ALTER TABLE p DROP PARTITION old", &["Repartitioned p"]),
        ("CREATE TABLE `a``.b` SELECT 1 AS a", &["Created a`.b", "Insert a`.b 1"]),
        ("SET sql_mode = ANSI_QUOTES; RENAME TABLE \"t\" TO u", &["Redefined t", "Redefined u"]),
        ("DROP TABLE u, p", &["Redefined u", "Redefined p"]),
        ("DROP DATABASE $db", &["Redefined *"]),
    ];
    for (sql, expected) in cases {
        assert_eq!(tail.story(sql).await, expected, "{sql}");
    }
}

on_servers!(names_are_read_in_the_clients_character_set);
async fn names_are_read_in_the_clients_character_set(version: Version) {
    let mut tail = Tail::start(&Server::shared(version), "CREATE TABLE `Ã©` (a INT); CREATE TABLE 茅 (a INT)").await;
    // The two bytes of `é` in UTF-8 spell other names in other character sets.
    for (charset, table) in [("latin1", "Ã©"), ("gbk", "茅")] {
        tail.client.run(&format!("SET NAMES {charset}")).await;
        assert_eq!(tail.story("TRUNCATE `é`").await, [format!("Truncated {table}")]);
    }
}

on_servers!(a_load_in_statement_format_is_reported: mysql57);
async fn a_load_in_statement_format_is_reported(version: Version) {
    let server = Server::start(version, &["--secure-file-priv=", "--lower-case-table-names=1"]);
    let mut tail = Tail::start(&server, "CREATE TABLE Orders (id INT AUTO_INCREMENT KEY, v INT)").await;
    let sql = "INSERT ORDERS VALUES (1, 1); TRUNCATE Orders";
    assert_eq!(tail.story(sql).await, ["Insert orders 1,1", "Truncated orders"]);
    let file = server.folder.join("rows");
    std::fs::write(&file, "1\n").unwrap();
    let sql = format!(
        "SET binlog_format = STATEMENT, @v = 1; LOAD DATA INFILE '{}' INTO TABLE Orders (v); \
         INSERT Orders (v) VALUES (@v + RAND())",
        file.display()
    );
    let story = tail.story(&sql).await;
    assert!(story.len() == 2 && story.iter().all(|line| line.starts_with("Unreadable orders")), "{story:?}");

    let as_typed = tail.definition("Orders").await;
    let problems = tail.session.check_table(&as_typed, true, false).await.unwrap();
    assert!(problems[0].message.contains("lower case"), "{problems:?}");
}
