//! Plans, schedules and caches the jobs of a Waymark study.
