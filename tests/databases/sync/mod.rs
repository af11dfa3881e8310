//! Whole syncs, through the command line.

mod bulk;
mod cascades;
mod cases;
mod courses;
mod edits;
mod guards;
mod holds;
mod privacy;
mod schema;
mod shards;
mod snapshots;
mod story;
mod twins;
mod two_phase_alter;
mod unlogged;
mod unmatched;
