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
mod story;
mod two_phase_alter;
mod unlogged;
