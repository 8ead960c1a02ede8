//! The PostgreSQL protocol, as drivers use it.
