//! Precedence, refusals and the example files.
