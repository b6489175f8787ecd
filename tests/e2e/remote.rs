//! Sharing results through a remote store.
