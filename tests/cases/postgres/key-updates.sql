-- Keys move between splits, and a deferrable key is shared by two rows for a moment.
-- splitSize: 2

-- == setup
CREATE TABLE t (id int PRIMARY KEY, v char(1));
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd'), (5, 'e');
CREATE TABLE shifted (id int PRIMARY KEY DEFERRABLE, v char(1));
ALTER TABLE shifted REPLICA IDENTITY FULL;
INSERT INTO shifted SELECT * FROM t;

-- == changes
UPDATE t SET id = -id;
UPDATE t SET id = 1 - id;
DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (3, 'z'); DELETE FROM t WHERE id = 3;
UPDATE shifted SET id = id + 1;
