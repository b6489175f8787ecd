//! `model.load`, against a hub on this machine.

mod parity;
