-- The log leaves out a large value that an update does not change.

-- == setup
CREATE TABLE t (id int PRIMARY KEY, n int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT n, 0, repeat(md5(n::text), 200) FROM generate_series(1, 3) n;

-- == changes
UPDATE t SET n = 1;
UPDATE t SET id = 10 WHERE id = 1;
UPDATE t SET body = 'short' WHERE id = 2;
