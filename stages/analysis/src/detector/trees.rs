//! Gradient-boosted trees on a group's columns.

use anyhow::Result;
use forust_ml::{GradientBooster, Matrix};

use crate::inference::groups::Group;
use crate::stats::logistic::sigmoid;

/// Whether prediction can neither panic nor loop: each split reads one of `features` features, and
/// its children come after it.
pub fn is_valid(booster: &GradientBooster, features: usize) -> bool {
    let whole = booster.missing.is_nan() && booster.prediction_iteration.is_none();
    whole
        && booster.trees.iter().map(|tree| &tree.nodes).all(|nodes| {
            let mut splits = nodes.iter().enumerate().filter(|(_, node)| !node.is_leaf);
            !nodes.is_empty()
                && splits.all(|(at, node)| {
                    let children = [node.left_child, node.right_child, node.missing_node];
                    node.split_feature < features
                        && children.iter().all(|child| (at + 1..nodes.len()).contains(child))
                })
        })
}

/// Fits `booster` to the group's `rows`, which have the `labels` and `weights`.
pub fn fit(
    booster: &mut GradientBooster,
    (group, rows): (&Group, &[usize]),
    features: &[String],
    (labels, weights): (&[f64], &[f64]),
) -> Result<()> {
    let columns = features.iter().map(|name| group.column(name));
    let data: Vec<f64> = columns.flat_map(|column| rows.iter().map(|&row| column[row])).collect();
    Ok(booster.fit(&Matrix::new(&data, rows.len(), features.len()), labels, weights, None)?)
}

/// The probability that the label is true, for each row of the group.
pub fn predict(booster: &GradientBooster, group: &Group, features: &[String]) -> Vec<f64> {
    let data: Vec<f64> = features.iter().flat_map(|name| group.column(name)).copied().collect();
    let logits = booster.predict(&Matrix::new(&data, group.rows.len(), features.len()), false);
    logits.into_iter().map(sigmoid).collect()
}
