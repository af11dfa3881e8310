-- No key at all: equal rows keep their count, also with a type that has no equality.

-- == setup
CREATE TABLE t (a int, f real, s text, j json);
ALTER TABLE t REPLICA IDENTITY FULL;
INSERT INTO t VALUES (1, 0.1, 'x', '{}'), (1, 0.1, 'x', '{}'), (1, 0.1, 'X', '{}'), (1, 0.1, 'x', '{ }');
INSERT INTO t VALUES (NULL), (NULL);

-- == changes
DELETE FROM t WHERE s = 'X';
UPDATE t SET a = 2 WHERE j::text = '{ }';
DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE a IS NULL);
INSERT INTO t VALUES (1, 0.1, 'x', '{}');
