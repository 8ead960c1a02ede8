//! Who is in the cluster, and how they reach each other.

/// This node's place in the cluster.
pub struct Membership;
