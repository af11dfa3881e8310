//! One application, with a schema for each kind of server, and a client that speaks to both.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::support::{Client, Rig};

const MYSQL: &str = "CREATE TABLE shop (id INT UNSIGNED AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) NOT NULL UNIQUE, \
        boss BIGINT UNSIGNED, state ENUM('open', 'closed') NOT NULL DEFAULT 'open', tags SET('a', 'b') NOT NULL DEFAULT 'a,b', \
        is_big TINYINT(1) NOT NULL DEFAULT 0, since YEAR DEFAULT 2001, opens TIME DEFAULT '09:00:00', \
        flags BIT(3) DEFAULT b'101', token BINARY(4) DEFAULT 'ab', extra JSON, motto VARCHAR(20) DEFAULT 'it''s \\\\ ours', \
        made DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP, \
        edited TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)); \
    CREATE TABLE staff (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, shop INT UNSIGNED NOT NULL, mail VARCHAR(60) NOT NULL, \
        is_active TINYINT(1) NOT NULL DEFAULT 1, active_mail VARCHAR(60) AS (IF(is_active, mail, NULL)) VIRTUAL, \
        UNIQUE (active_mail), FOREIGN KEY (shop) REFERENCES shop (id) ON DELETE CASCADE); \
    ALTER TABLE shop ADD FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE SET NULL; \
    CREATE TABLE sale (id INT AUTO_INCREMENT PRIMARY KEY, staff BIGINT UNSIGNED, price DECIMAL(8,2) NOT NULL, \
        amount TINYINT UNSIGNED NOT NULL DEFAULT 2, total DECIMAL(12,2) AS (price * amount) STORED, CHECK (price >= 0), \
        FOREIGN KEY (staff) REFERENCES staff (id) ON DELETE SET NULL); \
    CREATE TABLE visit (round INT NOT NULL, note VARCHAR(9)) PARTITION BY HASH (round) PARTITIONS 2";

const POSTGRES: &str = "CREATE TYPE state AS ENUM ('open', 'closed'); CREATE SEQUENCE ticket START 500; \
    CREATE TABLE shop (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name varchar(40) NOT NULL, \
        boss bigint, state state NOT NULL DEFAULT 'open', tags text NOT NULL DEFAULT 'a,b', \
        is_big boolean NOT NULL DEFAULT false, since smallint DEFAULT 2001, opens time(0) DEFAULT '09:00:00', \
        flags bit(3) DEFAULT B'101', token bytea DEFAULT '\\x61620000', extra jsonb, motto varchar(20) DEFAULT 'it''s \\ ours', \
        made timestamp(0) NOT NULL DEFAULT now(), edited timestamptz NOT NULL DEFAULT now()); \
    CREATE UNIQUE INDEX shop_name ON shop (lower(name)); \
    CREATE TABLE staff (id bigserial PRIMARY KEY, shop int NOT NULL REFERENCES shop ON DELETE CASCADE, mail varchar(60) NOT NULL, \
        is_active boolean NOT NULL DEFAULT true, active_mail varchar(60) GENERATED ALWAYS AS (CASE WHEN is_active THEN mail END) STORED, \
        UNIQUE (id, mail) DEFERRABLE); \
    CREATE UNIQUE INDEX staff_mail ON staff (mail) WHERE is_active; CREATE INDEX staff_shop ON staff (shop); \
    ALTER TABLE shop ADD FOREIGN KEY (boss) REFERENCES staff ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED; \
    CREATE TABLE sale (id serial PRIMARY KEY, staff bigint REFERENCES staff ON DELETE SET NULL, \
        price numeric(8,2) NOT NULL CHECK (price >= 0), amount smallint NOT NULL DEFAULT 2 CHECK (amount BETWEEN 0 AND 255), \
        total numeric(12,2) GENERATED ALWAYS AS (price * amount) STORED) PARTITION BY HASH (id); \
    CREATE TABLE sale_0 PARTITION OF sale FOR VALUES WITH (MODULUS 2, REMAINDER 0); \
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES WITH (MODULUS 2, REMAINDER 1); \
    CREATE TABLE visit (round int NOT NULL, note varchar(9)); \
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.edited := now(); RETURN NEW; END'; \
    CREATE TRIGGER touch BEFORE UPDATE ON shop FOR EACH ROW EXECUTE FUNCTION touch()";

/// Each breaks another rule.
const REFUSED: [&str; 12] = [
    "INSERT INTO shop (name) VALUES (NULL)",
    "INSERT INTO shop (name) VALUES ('first')",
    "INSERT INTO shop (name) VALUES ('FIRST')",
    "INSERT INTO shop (name, state) VALUES ('x', 'other')",
    "INSERT INTO shop (name, boss) VALUES ('x', 999999)",
    "INSERT INTO shop (name, made) VALUES ('x', NULL)",
    "INSERT INTO staff (shop, mail) VALUES (999999, 'x')",
    "INSERT INTO staff (shop, mail) VALUES (1, 'first')",
    "INSERT INTO sale (price) VALUES (-1)",
    "INSERT INTO sale (price, amount) VALUES (1, 256)",
    "INSERT INTO sale (price, total) VALUES (1, 7)",
    "INSERT INTO visit (note) VALUES ('x')",
];

/// With `has_own_schema`, the sink gets the application's tables too.
pub async fn install(rig: &mut Rig, has_own_schema: bool) {
    let schema = |client: &Client| if client.is_postgres() { POSTGRES } else { MYSQL };
    rig.source.run(schema(&rig.source)).await;
    if rig.source.is_postgres() {
        rig.source.run("ALTER TABLE visit REPLICA IDENTITY FULL; SELECT nextval('ticket')").await;
    }
    rig.source
        .run("INSERT INTO shop (name) VALUES ('first'); INSERT INTO staff (shop, mail) VALUES (1, 'first')")
        .await;
    rig.source.run("CREATE VIEW report AS SELECT name FROM shop").await;
    match (has_own_schema, rig.sink.is_postgres()) {
        (true, true) => {
            rig.sink.run(&format!("SET ROLE writer; {POSTGRES}; RESET ROLE")).await;
            rig.spec["sink"]["triggers"] = json!("Skip");
        }
        (true, false) => rig.sink.run(MYSQL).await,
        (false, true) if !rig.source.is_postgres() => rig.spec["sink"]["types"] = json!({"tinyint(1)": "boolean"}),
        (false, _) => {}
    }
}

/// Uses defaults, counters and cascades.
pub async fn write_round(client: &mut Client, round: u32) {
    let earlier = round.saturating_sub(3);
    let mut statements = vec![
        format!("INSERT INTO shop (name, extra) VALUES ('s{round}', '{{\"n\": {round}.5}}')"),
        format!("INSERT INTO staff (shop, mail) SELECT MAX(id), 'm{round}' FROM shop"),
        format!("UPDATE shop SET boss = (SELECT MAX(id) FROM staff), is_big = TRUE WHERE name = 's{round}'"),
        format!("INSERT INTO sale (staff, price) SELECT MAX(id), {round}.25 FROM staff"),
        format!("UPDATE staff SET is_active = FALSE WHERE mail = 'm{earlier}'"),
        format!("INSERT INTO staff (shop, mail) VALUES (1, 'm{earlier}')"),
        format!("INSERT INTO visit VALUES ({round}, 'in'), ({round}, 'in'), ({round}, 'out')"),
        format!("DELETE FROM visit WHERE round = {earlier} AND note = 'in'"),
    ];
    statements.extend(round.is_multiple_of(4).then(|| format!("DELETE FROM shop WHERE name = 's{earlier}'")));
    client.run(&format!("BEGIN; {}; COMMIT", statements.join("; "))).await;
}

/// Writes round after round while `work` runs, and at least five.
pub async fn write_during<T>(mut client: Client, round: &mut u32, work: impl Future<Output = T>) -> T {
    let (stop, first) = (CancellationToken::new(), *round);
    let write = async {
        while !stop.is_cancelled() || *round < first + 5 {
            *round += 1;
            write_round(&mut client, *round).await;
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    tokio::join!(write, async { (work.await, stop.cancel()) }).1.0
}

/// Leaves the counter of `sale` above its largest key, and gives its last value.
pub async fn waste_an_id(client: &mut Client) -> u64 {
    client.run("INSERT INTO sale (price) VALUES (0)").await;
    let id = client.count("SELECT MAX(id) FROM sale").await;
    client.run(&format!("DELETE FROM sale WHERE id = {id}")).await;
    id
}

/// The statements of `REFUSED` that the server takes. None of them has a lasting effect.
pub async fn accepted(client: &mut Client) -> Vec<&'static str> {
    let (mut accepted, now) = (Vec::new(), if client.is_postgres() { "SET CONSTRAINTS ALL IMMEDIATE" } else { "DO 0" });
    for statement in REFUSED {
        client.run(&format!("BEGIN; {now}")).await;
        accepted.extend(client.try_rows(statement).await.is_ok().then_some(statement));
        client.run("ROLLBACK").await;
    }
    accepted
}

/// The values that the rounds leave to defaults and formulas, of the last one.
pub async fn derived_values(client: &mut Client) -> Vec<String> {
    let (flags, token) =
        if client.is_postgres() { ("flags::int", "encode(token, 'hex')") } else { ("flags + 0", "HEX(token)") };
    let query = format!(
        "SELECT state, tags, since, opens, {flags}, {token}, motto, \
         (SELECT total / price FROM sale ORDER BY id DESC LIMIT 1) = 2 AND (SELECT COUNT(*) FROM staff WHERE active_mail = mail) = \
         (SELECT COUNT(*) FROM staff WHERE is_active) FROM shop ORDER BY id DESC LIMIT 1"
    );
    client.rows(&query).await.concat().into_iter().map(|value| if value == "t" { "1".into() } else { value }).collect()
}

pub async fn expect_equal(rig: &mut Rig) {
    for table in ["shop", "staff", "sale", "visit"] {
        let mut target = table.to_owned();
        if rig.sink.is_postgres() && !rig.source.is_postgres() {
            let columns = format!(
                "SELECT string_agg(attname || CASE WHEN atttypid = 'bool'::regtype THEN '::int' ELSE '' END, ', ') \
                 FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
            );
            target = format!("(SELECT {} FROM {table}) t", rig.sink.value(&columns).await);
        }
        rig.compare_with(&rig.database.clone(), table, &target)
            .await
            .unwrap_or_else(|difference| panic!("{difference}"));
    }
}
