//! TableSync keeps tables in a sink database equal to tables in one or many source databases.
//!
//! `docs/architecture.md` explains the design. The library serves the `tablesync` binary and its tests; it is not
//! an interface for other programs.

pub mod api;
pub mod cli;
mod der;
pub mod engine;
pub mod import;
pub mod model;
pub mod mysql;
pub mod network;
pub mod operator;
pub mod postgres;
pub mod query;
pub mod sink;
pub mod source;
pub mod split;
mod tls;
pub mod transform;
