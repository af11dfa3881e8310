-- A column is added, renamed, widened and dropped, each with rows in the log from before and after.

-- == setup
CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b int);
INSERT INTO t VALUES (1, 'x', 1);

-- == changes
INSERT INTO t VALUES (2, 'y', 2);
ALTER TABLE t ADD c int NOT NULL DEFAULT 5, ADD d date DEFAULT '2020-02-03', ADD e text DEFAULT 'a\b';
INSERT INTO t VALUES (3, 'z', 3, 6);

-- == changes
ALTER TABLE t RENAME a TO name;
UPDATE t SET name = 'new' WHERE id = 1;

-- == changes
ALTER TABLE t ALTER name TYPE varchar(50);
UPDATE t SET name = repeat('w', 50) WHERE id = 2;

-- == changes
UPDATE t SET b = 0;
ALTER TABLE t DROP b;
INSERT INTO t VALUES (4);
