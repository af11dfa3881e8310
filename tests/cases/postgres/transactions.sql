-- Only what commits arrives: not a subtransaction that was undone, nor a message. An upsert and TRUNCATE are changes.

-- == setup
CREATE TABLE t (id int PRIMARY KEY, v int);
CREATE TABLE emptied (id int PRIMARY KEY);
INSERT INTO t VALUES (1, 1), (2, 2);
INSERT INTO emptied VALUES (1);

-- == changes
BEGIN;
INSERT INTO t VALUES (3, 3);
SAVEPOINT s;
DELETE FROM t;
ROLLBACK TO s;
INSERT INTO t VALUES (1, 0), (4, 4) ON CONFLICT (id) DO UPDATE SET v = t.v + 10;
SELECT pg_logical_emit_message(true, 'other', 'text');
INSERT INTO emptied VALUES (2);
TRUNCATE emptied;
INSERT INTO emptied VALUES (3);
COMMIT;
BEGIN; DELETE FROM t; ROLLBACK;
