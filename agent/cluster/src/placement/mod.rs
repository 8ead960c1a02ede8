//! Where shards and votes belong. Each answer follows from the map alone, so every node works out the same one.

mod assignment;
mod targets;
#[cfg(test)]
pub(crate) mod tests;
mod voters;

pub(crate) use self::targets::Roster;
pub use self::voters::voters;
