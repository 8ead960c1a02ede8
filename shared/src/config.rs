//! An agent's settings.
