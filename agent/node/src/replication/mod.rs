//! Keeping each shard on its copies: opening and closing shards as the map says, shipping entries, and moving shards.
//!
//! The decisions are `gridiron_cluster`'s. This module does the waiting, the calls and the disk work for them.

mod duties;
mod following;
mod links;
mod moves;
mod pace;
mod promoted;
mod turning;

pub(crate) use turning::Former;
