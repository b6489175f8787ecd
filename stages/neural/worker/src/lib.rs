//! Runs Waymark's tensor stages on libtorch.
