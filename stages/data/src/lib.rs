//! Waymark stages that fetch and read public data.
