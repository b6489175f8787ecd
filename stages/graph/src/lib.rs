//! Waymark stages for graphs, paths and communities.
//!
//! Other stage crates read and write the `graph` folder through [`Graph`].

mod anatomy;
mod folder;
mod generate;
mod graph;
mod leiden;
mod load;
mod metrics;
mod params;
mod paths;
mod search;
mod subgraphs;

pub use folder::{GRAPH, GRAPH_OUTPUTS};
pub use graph::{Edge, Graph};

/// Adds this crate's kinds.
#[inline]
pub fn register(registry: &mut waymark_kind::Registry) {
    registry
        .add::<generate::Sbm>()
        .add::<generate::ErdosRenyi>()
        .add::<load::Load>()
        .add::<leiden::Leiden>()
        .add::<paths::Shortest>()
        .add::<paths::Split>()
        .add::<paths::Score>()
        .add::<subgraphs::Subgraphs>()
        .add::<subgraphs::Contexts>()
        .add::<subgraphs::Reuse>()
        .add::<anatomy::Anatomy>()
        .add::<anatomy::Bias>()
        .add::<anatomy::Bounds>()
        .add::<anatomy::Layout>()
        .add::<anatomy::Mixture>()
        .add::<anatomy::Prefixes>();
}
