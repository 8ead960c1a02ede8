//! The console commands, run as a user runs them.
