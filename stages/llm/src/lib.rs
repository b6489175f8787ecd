//! Waymark stages that ask a language model for text.
