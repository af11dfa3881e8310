//! Whatever fails, the target ends equal to the source.

mod audit;
pub mod bank;
mod edges;
mod family;
mod migrations;
mod postgres_bank;
mod suite;
