//! A statement is applied whole or not at all, and stays applied once acknowledged: under crashes, and to readers.

mod crashes;
mod readers;
