//! Where queries run, and which rows move between nodes.
