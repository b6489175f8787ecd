//! Shares a store through a bucket, a folder or an archive.
