-- The rows that a foreign key changes are in the log like any others.

-- == setup
CREATE TABLE parent (id int PRIMARY KEY, boss int REFERENCES parent ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE child (parent int REFERENCES parent ON DELETE CASCADE ON UPDATE CASCADE, n int, PRIMARY KEY (parent, n));
INSERT INTO parent VALUES (1, NULL), (2, 1), (3, 2);
INSERT INTO child SELECT id, n FROM parent, generate_series(1, 2) n;

-- == changes
UPDATE parent SET id = 20 WHERE id = 2;
DELETE FROM parent WHERE id = 1;
