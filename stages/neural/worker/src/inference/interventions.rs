//! Turning a stage's interventions into the edits of each prompt. Ablations are not among them:
//! those are made once, in the weights.

use std::iter::zip;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use waymark_neural::{Intervention, KnockOut, Patch, texts};
use waymark_table::{Cell, cells};

use super::chunk::Chunk;
use crate::floats::to_vec;
use crate::model::{Edits, KnockedOut, Patched};
use crate::prompts::{depth, position};
use crate::spans::spans;

/// The columns that `interventions` read as text.
pub fn text_columns(interventions: &[Intervention]) -> Vec<&str> {
    let columns = interventions.iter().filter_map(|intervention| match intervention {
        Intervention::KnockOut(KnockOut { span, .. }) => Some(span.as_str()),
        Intervention::Patch(Patch { from, .. }) => Some(from.as_str()),
        _ => None,
    });
    columns.collect()
}

/// The edits of each prompt of `chunk`, which has none yet.
pub fn edits(interventions: &[Intervention], chunk: &Chunk) -> Result<Vec<Edits>> {
    let mut all = chunk.edits.clone();
    for intervention in interventions {
        match intervention {
            Intervention::KnockOut(own) => {
                zip(&mut all, knock_out(own, chunk)?)
                    .for_each(|(edits, own)| edits.knocked_out.push(own));
            }
            Intervention::Patch(own) => {
                zip(&mut all, patch(own, chunk)?)
                    .for_each(|(edits, own)| edits.patched.extend(own));
            }
            _ => {}
        }
    }
    Ok(all)
}

fn knock_out(KnockOut { span, layers, .. }: &KnockOut, chunk: &Chunk) -> Result<Vec<KnockedOut>> {
    let count = chunk.decoder.spec.layers;
    let listed = |layers: &Vec<u32>| Vec::from_iter(layers.iter().map(|layer| *layer as usize));
    let layers = layers.as_ref().map_or_else(|| (0..count).collect(), listed);
    if let Some(layer) = layers.iter().find(|layer| **layer >= count) {
        bail!("`knock_out` names layer {layer}, and the model has {count}, from 0");
    }
    let column =
        |end: &str| chunk.table.column_by_name(&format!("{span}{end}")).map(|own| cells(own));
    let (parts, starts, ends) =
        (column("").transpose()?, column("_starts").transpose()?, column("_ends").transpose()?);
    let offsets = starts.zip(ends);
    let of_row = |row: usize, prompt: &str| {
        let bytes = match (&parts, &offsets) {
            (Some(parts), _) => locate(&parts[row], prompt).with_context(|| format!("`{span}`"))?,
            (None, Some((starts, ends))) => spans(span, &starts[row], &ends[row], prompt)?,
            _ => bail!("`knock_out` needs a column `{span}`, or `{span}_starts` and `{span}_ends`"),
        };
        Ok(KnockedOut { layers: layers.clone(), spans: chunk.place(row, prompt, &bytes)? })
    };
    let prompts = texts(chunk.table, "prompt", chunk.first_row)?;
    prompts
        .iter()
        .enumerate()
        .map(|(row, own)| of_row(row, own).with_context(|| chunk.row(row)))
        .collect()
}

/// Where `prompt` has each text of `parts`.
fn locate(parts: &Cell, prompt: &str) -> Result<Vec<Range<usize>>> {
    let parts = if let Cell::List(parts) = parts { parts } else { std::slice::from_ref(parts) };
    let locate = |part: String| {
        let start =
            prompt.find(&part).with_context(|| format!("the prompt does not have `{part}`"))?;
        ensure!(
            prompt.rfind(&part) == Some(start),
            "the prompt has `{part}` more than once; give more of it, or byte offsets"
        );
        Ok(start..start + part.len())
    };
    parts.iter().map(Cell::to_string).filter(|part| !part.is_empty()).map(locate).collect()
}

/// The other prompts are read with the model's ablations, and with no other intervention.
fn patch(Patch { from, layer, positions, .. }: &Patch, chunk: &Chunk) -> Result<Vec<Vec<Patched>>> {
    let depth = depth("layer", *layer, chunk.decoder.spec.layers)?;
    let others = chunk.encode(from)?;
    let positions_in = |prompts: &[Vec<u32>], column: &str| -> Result<Vec<Vec<usize>>> {
        let of_row = |(row, prompt): (usize, &Vec<u32>)| {
            let found = positions.iter().map(|index| position(*index, prompt.len()));
            found.collect::<Result<_>>().with_context(|| format!("{}: `{column}`", chunk.row(row)))
        };
        prompts.iter().enumerate().map(of_row).collect()
    };
    let (sources, targets) =
        (positions_in(&others, from)?, positions_in(&chunk.prompts, "prompt")?);
    let others = Vec::from_iter(others.iter().map(Vec::as_slice));
    let states = chunk.states(&others, &chunk.edits, &[depth], &sources)?;
    let of_row = |(states, targets): (tch::Tensor, Vec<usize>)| {
        let each = zip(targets, states.get(0).unbind(0));
        each.map(|(position, state)| Patched { depth, position, state: to_vec(&state) }).collect()
    };
    Ok(zip(states, targets).map(of_row).collect())
}
