//! Subgraphs as contexts: listing them, turning them into samples, and scoring a model's attempts.

mod choose;
mod contexts;
mod list;
mod reuse;
mod rows;

pub use contexts::Contexts;
pub use list::Subgraphs;
pub use reuse::Reuse;

/// The two ends of an edge.
type Link = (u32, u32);

/// The nodes that `links` touch, in order.
fn touched(links: &[Link]) -> Vec<u32> {
    let mut nodes: Vec<u32> = links.iter().flat_map(|&(from, to)| [from, to]).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

/// The steps that `links` allow, in order.
fn steps(links: &[Link], directed: bool) -> Vec<Link> {
    let back = links.iter().filter(|_| !directed).map(|&(from, to)| (to, from));
    let mut steps: Vec<Link> = links.iter().copied().chain(back).collect();
    steps.sort_unstable();
    steps.dedup();
    steps
}
