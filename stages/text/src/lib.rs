//! Waymark stages for tokenizers and text.
