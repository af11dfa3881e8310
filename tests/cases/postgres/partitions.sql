-- Rows move between partitions, and then leave with one.

-- == setup
CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF t DEFAULT;
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c');

-- == changes
UPDATE t SET id = 12 WHERE id = 1;
INSERT INTO low VALUES (3, 'direct');

-- == changes
DROP TABLE low;
