//! Stories that tell the paths of a graph, and what a model that learnt them says.

mod cast;
mod faithfulness;
mod names;
mod outline;
mod ratio;
mod score;

pub use cast::Cast;
pub use faithfulness::Faithfulness;
pub use outline::Outline;
pub use score::Score;
use waymark_table::Cell;

/// The items of a list. A single value is a list of one, and a missing one a list of none.
fn items(cell: &Cell) -> &[Cell] {
    match cell {
        Cell::List(items) => items,
        Cell::Null => &[],
        single => std::slice::from_ref(single),
    }
}
