//! End-to-end tests, through the command as a user would type it, grouped by behaviour.

mod caching;
mod docs;
mod explaining;
mod failures;
mod kills;
mod kinds;
mod manifests;
mod project;
mod random_edits;
mod results;
mod scheduling;
mod sharing;
mod studies;
mod sweeps;
