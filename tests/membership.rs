//! Configuration, founding, joining and credentials.
