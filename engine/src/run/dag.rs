//! The one place that knows dagrs.
//!
//! dagrs starts every node at once, and an edge is only a channel. So each node here hears from
//! all its parents, works, and tells all its children whether it succeeded. It never returns an
//! error to dagrs, whose retries and cancellation go unused.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use dagrs::async_trait::async_trait;
use dagrs::{
    Action, Content, DefaultNode, EnvVar, Graph, InChannels, NodeTable, OutChannels, Output,
};

use crate::plan::JobId;

struct Step<F> {
    job: JobId,
    work: Arc<F>,
}

#[async_trait]
impl<F, Work> Action for Step<F>
where
    F: Fn(JobId, bool) -> Work + Send + Sync,
    Work: Future<Output = bool> + Send,
{
    async fn run(
        &self,
        parents: &mut InChannels,
        children: &mut OutChannels,
        _: Arc<EnvVar>,
    ) -> Output {
        let heard =
            parents.map(|said| said.is_ok_and(|content| content.get() == Some(&true))).await;
        let succeeded = (self.work)(self.job, !heard.contains(&false)).await;
        children.broadcast(Content::new(succeeded)).await;
        Output::empty()
    }
}

/// Calls `work` for each of `jobs`, once it has ended for those of the job's `parents` that are
/// among them. `work` learns whether they all succeeded, and says whether it did.
pub(super) async fn walk<F, Work, Parents>(
    jobs: &[JobId],
    parents: impl Fn(JobId) -> Parents,
    work: F,
) -> Result<()>
where
    F: Fn(JobId, bool) -> Work + Send + Sync + 'static,
    Work: Future<Output = bool> + Send,
    Parents: Iterator<Item = JobId>,
{
    let (mut graph, mut table, work) = (Graph::new(), NodeTable::new(), Arc::new(work));
    let mut nodes = HashMap::with_capacity(jobs.len());
    for &job in jobs {
        let node =
            DefaultNode::with_action(job.to_string(), Step { job, work: work.clone() }, &mut table);
        let node = graph.add_node(node)?;
        nodes.insert(job, node);
        for parent in parents(job).filter_map(|parent| nodes.get(&parent)) {
            graph.add_edge(*parent, [node])?;
        }
    }
    graph.async_start().await?;
    Ok(())
}
