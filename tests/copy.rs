//! COPY in both directions.
