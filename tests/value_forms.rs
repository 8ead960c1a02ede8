//! Every type through COPY and parameters, in text and binary.
