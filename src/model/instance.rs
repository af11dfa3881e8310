//! How a sink tells that it is the source's own server, where a table could be its own target.

/// It is never stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Instance {
    /// No other server gives this name.
    Named(String),
    /// The server has this named lock.
    Locked(String),
}
