//! Requests that cannot be met.
