//! Tables whose foreign keys cascade: in chains, over two columns, to their own table, and by a collation.

use fastrand::Rng;

pub const SCHEMA: &str = "
    CREATE TABLE regions (code VARCHAR(8) PRIMARY KEY);
    CREATE TABLE shops (id INT PRIMARY KEY, region VARCHAR(8),
        FOREIGN KEY (region) REFERENCES regions (code) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE shelves (shop INT, n INT, PRIMARY KEY (shop, n),
        FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE items (id INT PRIMARY KEY, shop INT, shelf INT, maker INT,
        FOREIGN KEY (shop, shelf) REFERENCES shelves (shop, n) ON DELETE SET NULL ON UPDATE CASCADE,
        FOREIGN KEY (maker) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE SET NULL);
    CREATE TABLE staff (id INT PRIMARY KEY, shop INT, boss INT, mentor INT,
        FOREIGN KEY (shop) REFERENCES shops (id) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE,
        FOREIGN KEY (mentor) REFERENCES staff (id) ON DELETE SET NULL)";

pub const SHOPS: u32 = 40;

/// Passes over the rows whose key is taken.
pub fn insert(is_postgres: bool, rest: &str) -> String {
    if is_postgres {
        format!("INSERT INTO {rest} ON CONFLICT DO NOTHING")
    } else {
        format!("INSERT IGNORE INTO {rest}")
    }
}

/// Makes a shop with all that depends on it.
pub fn growth(random: &mut Rng, is_postgres: bool, shop: u32) -> String {
    let (region, item, person) = (random.u32(..10), random.u32(..300), random.u32(..100));
    let spelling = if is_postgres || random.bool() { 'r' } else { 'R' };
    let near = |table: &str, id: u32| format!("(SELECT MAX(id) FROM {table} other WHERE id <= {id})");
    let (maker, boss) = (near("shops", random.u32(..SHOPS)), near("staff", random.u32(..100)));
    let mentor = near("staff", random.u32(..100));
    let inserts = [
        format!("regions VALUES ('r{region}')"),
        format!("shops VALUES ({shop}, '{spelling}{region}')"),
        format!("shelves VALUES ({shop}, 1), ({shop}, 2)"),
        format!("items SELECT {item} + n, shop, n, {maker} FROM shelves WHERE shop = {shop}"),
        format!("staff SELECT {person}, {shop}, {boss}, {mentor}"),
        format!("staff VALUES ({person} + 1, NULL, {person}, NULL), ({person} + 2, NULL, {person} + 1, {person})"),
    ];
    inserts.map(|rest| insert(is_postgres, &rest)).join("; ")
}

pub fn transaction(random: &mut Rng, is_postgres: bool) -> String {
    let (shop, other, region) = (random.u32(..SHOPS), random.u32(..SHOPS), random.u32(..10));
    let statements = match random.u8(..18) {
        0 => format!("DELETE FROM regions WHERE code = 'r{region}'"),
        1 => format!("UPDATE regions SET code = 'r{}' WHERE code = 'r{region}'", other % 14),
        2 => format!("DELETE FROM shops WHERE id = {shop}"),
        3 | 4 => format!("UPDATE shops SET id = {other} WHERE id = {shop}"),
        5 => format!("DELETE FROM shops WHERE id = {shop}; {}", growth(random, is_postgres, shop)),
        6 => format!("{}; UPDATE shops SET id = {other} WHERE id = {shop}", growth(random, is_postgres, shop)),
        7 => format!("UPDATE shelves SET n = n + 2 WHERE shop = {shop} AND n = 1"),
        8 => format!("DELETE FROM shelves WHERE shop IN ({shop}, {other}) AND n > 1"),
        9 => format!("DELETE FROM staff WHERE id = {}", random.u32(..100)),
        10 if !is_postgres => format!(
            "SET foreign_key_checks = 0; DELETE FROM shops WHERE id = {shop}; INSERT INTO shops VALUES ({shop}, NULL); \
             SET foreign_key_checks = 1"
        ),
        _ => growth(random, is_postgres, shop),
    };
    // A transaction that failed halfway may have left the checks off.
    if is_postgres { statements } else { format!("SET foreign_key_checks = 1; {statements}") }
}
