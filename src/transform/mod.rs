//! From source tables to targets: which tables are synced, where they go and with which columns. All of it is pure.

mod mapping;
mod projection;
mod routing;
mod types;

pub use mapping::{Mapped, Mapping};
pub use routing::{Route, Router, TableOptions, rebuilt_table};
pub use types::Types;
