-- Names and values that break naive quoting.

-- == setup
CREATE TABLE "Order" ("select" int PRIMARY KEY, "a""b" text, "c`d $1?" text, "名前" text, "back\slash" text);
INSERT INTO "Order" VALUES (1, 'it''s', '\N', E'a\tb\nc\\', '\.'), (2, '''); DROP TABLE x; --', 'NULL', '$(table)', '');
CREATE TABLE "a.b" (id int PRIMARY KEY);
INSERT INTO "a.b" VALUES (1);

-- == changes
INSERT INTO "Order" SELECT "select" + 10, "a""b", "c`d $1?", "名前", "back\slash" FROM "Order";
INSERT INTO "a.b" VALUES (2);
