//! Checkpoints, recovery and the files of a data directory.
