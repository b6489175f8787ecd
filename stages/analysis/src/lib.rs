//! Waymark stages for summaries, claims and reports.
