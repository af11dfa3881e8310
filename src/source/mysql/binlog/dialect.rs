//! Where servers differ in what they log or print.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    MySql57,
    MySql8,
    MariaDb,
}
