//! Waymark stages for graphs, paths and communities.
