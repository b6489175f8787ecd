//! The `paths.prefixes` kind.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rand::Rng;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use waymark_kind::{Job, Kind, Output, Port, Run, TABLE};

use super::write;
use crate::paths::for_each_path;
use crate::random;

/// Cuts paths short to make prompts that ask a model for the node after a given one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Prefixes {
    /// The most prompts that end at one node, drawn uniformly from the times that a path leaves it.
    #[schemars(range(min = 1))]
    per_node: u32,
    /// The seed of the draw.
    seed: u64,
}

impl Default for Prefixes {
    fn default() -> Self {
        Self { per_node: 32, seed: 0 }
    }
}

impl Kind for Prefixes {
    const NAME: &'static str = "paths.prefixes";
    const VERSION: u32 = 1;
    const INPUTS: &'static [Port] = &[Port::new("paths", TABLE, "The paths.").needs(&["nodes"])];
    const OUTPUTS: &'static [Output] = &[Output::table(
        "prefixes.parquet",
        "One row a prompt, in order of `node`.",
        &[
            ("node", "The node at which the prompt ends."),
            ("next", "The node that follows it on the path."),
            ("prompt", "`S source E target PATH source ... node`."),
        ],
    )];
}

impl Run for Prefixes {
    fn run(&self, job: &Job) -> Result<()> {
        let mut draws = random(self.seed, 5);
        // For each node, how often it was left, and a reservoir of paths with its place in them.
        let mut reservoirs = BTreeMap::<u32, (u64, Vec<(Vec<u32>, usize)>)>::new();
        for_each_path(job.input("paths")?, |path| {
            for (place, node) in path[..path.len() - 1].iter().enumerate() {
                let (met, kept) = reservoirs.entry(*node).or_default();
                *met += 1;
                if *met <= u64::from(self.per_node) {
                    kept.push((path.to_vec(), place));
                } else if let Some(slot) = kept.get_mut(draws.random_range(0..*met) as usize) {
                    *slot = (path.to_vec(), place);
                }
            }
            Ok(())
        })?;
        ensure!(!reservoirs.is_empty(), "input `paths` has no rows");
        let rows = reservoirs.into_values().flat_map(|(_, kept)| kept).map(|(path, place)| {
            let walked: Vec<_> = path[..=place].iter().map(u32::to_string).collect();
            let prompt =
                format!("S {} E {} PATH {}", path[0], path[path.len() - 1], walked.join(" "));
            vec![path[place].into(), path[place + 1].into(), prompt.into()]
        });
        write(job, &Self::OUTPUTS[0], rows.collect())
    }
}
