//! What MySQL needs on both sides, as a source and as a sink.

mod answers;
pub mod catalog;
mod checksum;
mod connection;
mod connector;
pub mod dialect;
mod errors;
#[cfg(test)]
mod fuzz_tests;
mod instance;
mod login;
pub mod schema;
pub mod settings;
pub mod shown;
pub mod sql;
pub mod tokens;
mod wire;

pub use answers::Outcome;
pub use checksum::checksum;
pub use connection::{Connection, Flavor};
pub use connector::Connector;
pub use errors::START_OVER;
pub use errors::value_too_large;
pub use wire::Wire;

use crate::tls;
