//! From source tables to targets: which tables are synced, where they go and with which columns. All of it is pure.

mod mapping;
mod masks;
mod projection;
mod routing;
mod types;

pub use mapping::HISTORY_COLUMNS;
pub use mapping::{Mapped, Mapping};
pub use masks::MaskKey;
pub use routing::{Route, Router, TableOptions, rebuilt_table};
pub use types::Types;
