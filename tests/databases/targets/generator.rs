//! Draws source tables and their migrations. A statement that the source refuses is passed over.

use fastrand::Rng;

use crate::support::Client;

/// A type, its kind, its value in the row numbered `n`, and whether those values can be a key.
/// The manual lets a target stay wider only across a change within one kind.
type Type = (&'static str, &'static str, &'static str, bool);

const MYSQL: &[Type] = &[
    ("INT", "integer", "-n", true),
    ("BIGINT", "integer", "n + (1 << 40)", true),
    ("TINYINT UNSIGNED", "integer", "n + 200", true),
    ("DECIMAL(16,2)", "decimal", "n + 0.25", true),
    ("DOUBLE", "float", "n / 4", false),
    ("VARCHAR(20)", "text", "CONCAT('🦀', n)", true),
    ("VARCHAR(350)", "text", "CONCAT(n, REPEAT('é', 99))", true),
    ("VARCHAR(20) CHARSET latin1", "text", "CONCAT('é', n)", true),
    ("VARCHAR(20) COLLATE utf8mb4_bin", "text", "CONCAT('É', n)", true),
    ("TEXT", "text", "REPEAT('é', 3000 + n)", false),
    ("CHAR(20)", "padded", "CONCAT('c', n)", true),
    ("VARBINARY(20)", "bytes", "CONCAT('b', n)", true),
    ("BLOB", "bytes", "REPEAT('b', 3000 + n)", false),
    ("BINARY(4)", "binary", "n", false),
    ("ENUM('cafe','bar')", "enum", "1 + n % 2", false),
    ("ENUM('café','bar')", "enum", "1 + n % 2", false),
    ("ENUM('Bar','x','cafe')", "enum", "1 + n % 3", false),
    ("SET('cafe','bar')", "set", "n % 4", false),
    ("SET('café','bar','x')", "set", "n % 8", false),
    ("DATE", "date", "'2025-01-01' + INTERVAL n DAY", true),
    ("DATETIME", "datetime", "'2025-01-01' + INTERVAL n DAY", true),
    ("TIMESTAMP", "timestamp", "'2025-01-01' + INTERVAL n DAY", false),
    ("JSON", "json", "JSON_ARRAY(n)", false),
];

const POSTGRES: &[Type] = &[
    ("int", "integer", "-n", true),
    ("bigint", "integer", "n + 2 ^ 40", true),
    ("numeric(16,2)", "decimal", "n + 0.25", true),
    ("numeric", "numeric", "n * 1e70", true),
    ("float8", "float", "n / 4.0", false),
    ("boolean", "boolean", "n % 2", false),
    ("varchar(20)", "text", "'🦀' || n", true),
    ("varchar(700)", "text", "n || repeat('é', 99)", true),
    ("text", "text", "'k' || repeat(' ', n)", true),
    ("text", "text", "repeat('é', 3000 + n)", false),
    ("char(200)", "padded", "'c' || n", true),
    ("bytea", "bytes", "int4send(n)", true),
    ("uuid", "uuid", "md5(n::text)", true),
    ("inet", "inet", "'10.0.0.' || n", true),
    ("date", "date", "date '2025-01-01' + n", true),
    ("timestamp", "timestamp", "date '2025-01-01' + n", true),
    ("timestamptz", "instant", "date '2025-01-01' + n", true),
    ("time", "time", "make_time(1, n, 0)", true),
    ("interval", "interval", "make_interval(days => n)", false),
    ("json", "json", "json_build_array(n)", false),
    ("jsonb", "jsonb", "jsonb_build_array(n)", true),
    ("int[]", "array", "ARRAY[n]", true),
];

/// Together they nearly fill a row of MySQL.
const FILLERS: usize = 20;

pub struct Column {
    pub name: String,
    kind: Type,
    pub may_be_wider: bool,
    index: String,
}

/// Besides its columns it has `n`, which numbers the rows and never changes.
pub struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    pub key: Vec<String>,
    pub is_wide: bool,
    /// Gives names and row numbers.
    count: u32,
}

pub struct Generator {
    pub random: Rng,
    is_postgres: bool,
    /// The statements that the source took.
    pub history: Vec<String>,
}

impl Generator {
    pub fn new(seed: u64, source: &Client) -> Self {
        Self { random: Rng::with_seed(seed), is_postgres: source.is_postgres(), history: Vec::new() }
    }

    async fn attempt(&mut self, source: &mut Client, statement: String) -> bool {
        let is_taken = source.try_rows(&statement).await.is_ok();
        self.history.extend(is_taken.then_some(statement));
        is_taken
    }

    fn draw_type(&mut self, for_key: bool) -> Type {
        let types = if self.is_postgres { POSTGRES } else { MYSQL };
        *self.random.choice(types.iter().filter(|kind| kind.3 || !for_key).collect::<Vec<_>>()).unwrap()
    }

    fn value(&self, (declared, _, value, _): Type) -> String {
        if self.is_postgres { format!("({value})::{declared}") } else { value.into() }
    }

    pub async fn create(&mut self, source: &mut Client, name: String, is_wide: bool) -> Table {
        let fillers = (0..if is_wide { FILLERS } else { 0 }).map(|at| format!(", f{at} varchar(760)"));
        source.run(&format!("CREATE TABLE {name} (n int NOT NULL{})", fillers.collect::<Vec<_>>().concat())).await;
        if self.is_postgres {
            source.run(&format!("ALTER TABLE {name} REPLICA IDENTITY FULL")).await;
        }
        let mut table = Table { name, columns: Vec::new(), key: Vec::new(), is_wide, count: 0 };
        for _ in 0..4 {
            self.add(source, &mut table).await;
        }
        self.write(source, &mut table).await;
        self.rekey(source, &mut table).await;
        table
    }

    /// Leaves half of the rows as the last migration made them.
    pub async fn write(&mut self, source: &mut Client, table: &mut Table) {
        let names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let values: Vec<_> = table.columns.iter().map(|column| self.value(column.kind)).collect();
        let (name, first) = (&table.name, table.count + 1);
        let (names, values) = (names.join(", "), values.join(", "));
        let numbers = format!("(SELECT {first} AS n UNION SELECT {first} + 1) numbers");
        self.attempt(source, format!("INSERT INTO {name} (n, {names}) SELECT n, {values} FROM {numbers}")).await;
        let column = self.random.choice(&table.columns).unwrap();
        self.attempt(
            source,
            format!("UPDATE {name} SET {} = {} WHERE n % 2 = 0", column.name, self.value(column.kind)),
        )
        .await;
        table.count += 2;
    }

    pub async fn migrate(&mut self, source: &mut Client, table: &mut Table) {
        let (at, name) = (self.random.usize(..table.columns.len()), table.name.clone());
        let column = table.columns[at].name.clone();
        match self.random.u8(..10) {
            0 => self.add(source, table).await,
            1 if table.columns.len() > 2 && (table.key.len() == 1 || !table.key.contains(&column)) => {
                if self.attempt(source, format!("ALTER TABLE {name} DROP COLUMN {column}")).await {
                    table.columns.remove(at);
                    table.key.retain(|part| *part != column);
                }
            }
            2 => {
                let new = format!("{column}r");
                if self.attempt(source, format!("ALTER TABLE {name} RENAME COLUMN {column} TO {new}")).await {
                    table.key.iter_mut().filter(|part| **part == column).for_each(|part| part.clone_from(&new));
                    table.columns[at].name = new;
                }
            }
            3 | 4 => self.rekey(source, table).await,
            _ => self.retype(source, table, at).await,
        }
    }

    async fn add(&mut self, source: &mut Client, table: &mut Table) {
        table.count += 1;
        let (name, kind, index) =
            (format!("c{}", table.count), self.draw_type(false), format!("{}_{}", table.name, table.count));
        if self.attempt(source, format!("ALTER TABLE {} ADD {name} {} NULL", table.name, kind.0)).await {
            if self.random.bool() {
                self.attempt(source, format!("CREATE INDEX {index} ON {} ({name}, n)", table.name)).await;
            }
            table.columns.push(Column { name, kind, may_be_wider: false, index });
        }
    }

    async fn retype(&mut self, source: &mut Client, table: &mut Table, at: usize) {
        let (name, column) = (&table.name, &mut table.columns[at]);
        let in_key = table.key.contains(&column.name);
        let (own, kind) = (&column.name, self.draw_type(in_key));
        let (change, drop_index) = if self.is_postgres {
            (format!("ALTER {own} TYPE {} USING {}", kind.0, self.value(kind)), format!("DROP INDEX {}", column.index))
        } else {
            let null = if in_key { "NOT NULL" } else { "NULL" };
            (format!("MODIFY {own} {} {null}", kind.0), format!("DROP INDEX {} ON {name}", column.index))
        };
        // Each step clears away something that may have made the source refuse.
        for step in ["SELECT 1".into(), drop_index, format!("UPDATE {name} SET {own} = NULL")] {
            self.attempt(source, step).await;
            if self.attempt(source, format!("ALTER TABLE {name} {change}")).await {
                // Where MariaDB's JSON is text, and where several changes come at once, kinds can meet again.
                column.may_be_wider |=
                    column.kind.1 == kind.1 || [column.kind.1, kind.1].contains(&"json") && !self.is_postgres;
                column.kind = kind;
                return;
            }
        }
    }

    /// To no key, or to one of up to three columns.
    async fn rekey(&mut self, source: &mut Client, table: &mut Table) {
        let mut parts: Vec<_> = table.columns.iter().filter(|column| column.kind.3).collect();
        self.random.shuffle(&mut parts);
        parts.truncate(self.random.usize(..4));
        let (name, key) = (&table.name, parts.iter().map(|column| column.name.clone()).collect::<Vec<_>>());
        for column in parts {
            self.attempt(source, format!("UPDATE {name} SET {} = {}", column.name, self.value(column.kind))).await;
        }
        let old = if self.is_postgres { format!("DROP CONSTRAINT {name}_pkey") } else { "DROP PRIMARY KEY".into() };
        let new = (!key.is_empty()).then(|| format!("ADD PRIMARY KEY ({})", key.join(", ")));
        let clauses: Vec<_> = (!table.key.is_empty()).then_some(old).into_iter().chain(new).collect();
        if !clauses.is_empty() && self.attempt(source, format!("ALTER TABLE {name} {}", clauses.join(", "))).await {
            table.key = key;
        }
    }
}
