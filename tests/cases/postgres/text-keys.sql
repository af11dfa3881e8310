-- Keys that differ only in case, accent or trailing space are different rows, and a backslash may bound a split.
-- splitSize: 2

-- == setup
CREATE TABLE t (k text PRIMARY KEY, v int);
INSERT INTO t VALUES ('', 0), ('a', 1), ('A', 2), ('a ', 3), ('á', 4), ('b\', 5), ('b\''', 6), ('c\n', 7), ('🦀', 8);
CREATE TABLE pair (bytes bytea, at timestamptz, PRIMARY KEY (bytes, at));
INSERT INTO pair VALUES ('\x', '2025-10-26 00:30+00'), ('\x00', '2025-10-26 01:30+00'), ('\x5c27', '2025-01-02 00:00+00');

-- == changes
DELETE FROM t WHERE k IN ('a', 'b\');
UPDATE t SET k = 'A ' WHERE k = 'a ';
UPDATE pair SET at = at + interval '1 microsecond' WHERE bytes <> '\x';
