-- Values whose text depends on the session's settings.

-- == setup
CREATE TABLE t (id int PRIMARY KEY, d date, at timestamptz, span interval, f float8, r real, b bytea, list text[], x xml);
INSERT INTO t VALUES (1, '2025-01-02', '2025-10-26 01:30:00.25+00', '-1 year 2 days -03:04:05', 0.30000000000000004,
  16777216, '\x005cff', ARRAY[NULL, 'NULL', 'a\b'], 'text <and/> more');

-- == changes
INSERT INTO t SELECT 2, d, at, span, f, r, b, list, x FROM t;
