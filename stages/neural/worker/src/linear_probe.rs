//! The work of `activations.probe`.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;

use anyhow::{Context, Result, bail, ensure};
use rand::seq::SliceRandom;
use tch::{Device, Kind as Element, Tensor};
use waymark_kind::{Job, Kind};
use waymark_neural::LinearProbe;
use waymark_table::{Cell, Table, batches, cells};

use crate::runtime::{Draw, generator};

/// The labelled rows of one probe.
#[derive(Default)]
struct Examples {
    states: Vec<f32>,
    labels: Vec<Cell>,
    /// The rows of one group stay in one fold.
    groups: Vec<Cell>,
}

pub fn run(params: &LinearProbe, job: &Job) -> Result<()> {
    tch::set_num_threads(job.threads().max(1).try_into()?);
    let probes = read(params, job).context("input `activations`")?;
    let is_number = |label: &Cell| matches!(label, Cell::Int(_) | Cell::Float(_));
    let classify = params
        .classify
        .unwrap_or_else(|| !probes.values().flat_map(|own| &own.labels).all(is_number));
    let (mut table, total) = (Table::new(params.output_columns()?), probes.len() as u64);
    for (by, examples) in probes {
        let place = zip(&params.by, &by).map(|(name, value)| format!(" {name}={value}"));
        let [score, control] = cross_validate(params, &examples, classify)
            .with_context(|| format!("the probe{}", String::from_iter(place)))?;
        let figures =
            [score, control, score - control].map(|own| Cell::from(own.is_finite().then_some(own)));
        let facts = [examples.labels.len().into(), if classify { "accuracy" } else { "r2" }.into()];
        table.rows.push([&by[..], &facts, &figures].concat());
        job.progress(table.rows.len() as u64, total, String::new);
    }
    table.write_output(job.out(), &LinearProbe::OUTPUTS[0])
}

fn read(params: &LinearProbe, job: &Job) -> Result<BTreeMap<Vec<Cell>, Examples>> {
    let named = params.by.iter().chain(&params.group).chain([&params.label]).map(String::as_str);
    let names = Vec::from_iter(BTreeSet::from_iter(named.chain(["state"])));
    let (mut probes, mut number, mut width) = (BTreeMap::<_, Examples>::new(), 0usize, None);
    for batch in batches(job.input("activations")?, &names)? {
        let batch = batch?;
        let column =
            |name: &str| batch.column_by_name(name).with_context(|| format!("no column `{name}`"));
        let by = params.by.iter().map(|name| cells(column(name)?)).collect::<Result<Vec<_>>>()?;
        let groups = params.group.as_ref().map(|name| cells(column(name)?)).transpose()?;
        for (row, label) in cells(column(&params.label)?)?.into_iter().enumerate() {
            number += 1;
            if matches!(label, Cell::Null) {
                continue;
            }
            let state = match cells(&column("state")?.slice(row, 1))?.pop() {
                Some(Cell::List(items)) if !items.is_empty() => items,
                _ => bail!("row {number} has no list of numbers as its `state`"),
            };
            let first = *width.get_or_insert(state.len());
            ensure!(
                state.len() == first,
                "row {number} has a state of {} numbers, and the first {first}",
                state.len()
            );
            let own =
                probes.entry(by.iter().map(|cells| cells[row].clone()).collect()).or_default();
            for value in state {
                let value = value.as_f64().filter(|value| value.is_finite());
                own.states.push(value.with_context(|| {
                    format!("the state of row {number} is not all finite numbers")
                })? as f32);
            }
            own.groups
                .push(groups.as_ref().map_or(own.labels.len().into(), |all| all[row].clone()));
            own.labels.push(label);
        }
    }
    ensure!(!probes.is_empty(), "no row has a `{}`", params.label);
    Ok(probes)
}

/// The number of each of `cells` among their distinct values, and how many of those there are.
fn numbered(cells: &[Cell]) -> (Vec<i64>, usize) {
    let distinct = Vec::from_iter(BTreeSet::from_iter(cells));
    (
        cells.iter().map(|cell| distinct.partition_point(|own| *own < cell) as i64).collect(),
        distinct.len(),
    )
}

/// The score of the probe, and that of its control.
fn cross_validate(params: &LinearProbe, examples: &Examples, classify: bool) -> Result<[f64; 2]> {
    let shuffled = |count: usize, draw| {
        let mut order = Vec::from_iter(0..count as i64);
        order.shuffle(&mut generator(params.seed, Draw::Order(draw)));
        order
    };
    let ((groups, count), folds) = (numbered(&examples.groups), i64::from(params.folds));
    let unit = if params.group.is_some() { "groups" } else { "rows" };
    ensure!(count as i64 >= folds, "it has {count} {unit}, which is fewer than the {folds} folds");
    let places = shuffled(count, 0);
    let fold_of = Tensor::from_slice(&Vec::from_iter(
        groups.iter().map(|group| places[*group as usize] % folds),
    ));

    let targets = if classify {
        let (classes, count) = numbered(&examples.labels);
        Tensor::from_slice(&classes).one_hot(count as i64).to_kind(Element::Double)
    } else {
        let number = |label: &Cell| {
            let number = label.as_f64().filter(|own| own.is_finite());
            number.with_context(|| {
                format!(
                    "the label `{label}` is no finite number; for classes, set `classify: true`"
                )
            })
        };
        Tensor::from_slice(&examples.labels.iter().map(number).collect::<Result<Vec<_>>>()?)
            .unsqueeze(1)
    };
    let rows = examples.labels.len();
    let control = targets.index_select(0, &Tensor::from_slice(&shuffled(rows, 1)));
    let x = Tensor::from_slice(&examples.states).view([rows as i64, -1]).to_kind(Element::Double);
    let y = Tensor::cat(&[targets, control], 1);

    let mut predicted = y.zeros_like();
    for fold in 0..folds {
        let [train, test] = [fold_of.ne(fold), fold_of.eq(fold)].map(|is| is.nonzero().view(-1));
        let [x_train, y_train, x_test] =
            [(&x, &train), (&y, &train), (&x, &test)].map(|(all, own)| all.index_select(0, own));
        let _ =
            predicted.index_copy_(0, &test, &ridge(&x_train, &y_train, params.penalty, &x_test)?);
    }
    let (y, predicted) = (y.chunk(2, 1), predicted.chunk(2, 1));
    Ok([0, 1].map(|half| {
        let (y, predicted) = (&y[half], &predicted[half]);
        let score = match classify {
            true => predicted.argmax(1, false).eq_tensor(&y.argmax(1, false)).mean(Element::Double),
            false => {
                1.0 - (y - predicted).square().sum(None) / (y - y.mean(None)).square().sum(None)
            }
        };
        score.double_value(&[])
    }))
}

/// The predictions for `unseen` of ridge regression from the standardised `x` to `y`.
fn ridge(x: &Tensor, y: &Tensor, penalty: f64, unseen: &Tensor) -> Result<Tensor> {
    let [x_mean, y_mean] = [x, y].map(|all| all.mean_dim(0, true, None));
    let spread = (x - &x_mean).square().mean_dim(0, true, None).sqrt();
    // A column that is constant but for rounding is left as it is, so that it counts for nothing.
    let spread = spread.masked_fill(&spread.le_tensor(&(x_mean.abs() * 1e-12)), 1.0);
    let [x, unseen] = [x, unseen].map(|rows| (rows - &x_mean) / &spread);
    let gram =
        x.tr().matmul(&x) + Tensor::eye(x.size()[1], (Element::Double, Device::Cpu)) * penalty;
    let weights = Tensor::f_linalg_solve(&gram, &x.tr().matmul(&(y - &y_mean)), true)?;
    Ok(unseen.matmul(&weights) + y_mean)
}
