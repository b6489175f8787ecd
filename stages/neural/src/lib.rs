//! Parameters and ports of Waymark's tensor stages.
