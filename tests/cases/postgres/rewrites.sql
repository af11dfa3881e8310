-- The server rewrites rows, and logs none of them.
-- copiesAgain: only the source knows the new values

-- == setup
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 1), (2, 2);

-- == changes
ALTER TABLE t ALTER n TYPE int USING n + 100;

-- == changes
DELETE FROM t WHERE id = 1;
ALTER TABLE t ADD token uuid DEFAULT gen_random_uuid();
