//! Parquet tables, and text files as people save them.
//!
//! Large tables stream through [`Writer`] and [`batches`]. Small ones, such as metrics, are
//! easier to handle whole, as a [`Table`] of [`Cell`]s.

mod cell;
mod parquet_file;
mod stack;
mod table;

pub use arrow_array::RecordBatch;
pub use cell::{Cell, cells, to_array};
pub use parquet_file::{BATCH_ROWS, Batches, Writer, batch, batches, is_parquet, row_count};
pub use stack::stack;
pub use table::Table;
