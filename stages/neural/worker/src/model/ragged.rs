//! Inference on a ragged batch: sequences are not padded, and a shared prefix is computed once.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::zip;

use tch::Tensor;
use waymark_kernels::decode::Run;

use super::Decoder;
use super::edits::{Edits, Patched};
use super::kv_cache::{KvCache, Padded};
use super::libtorch;
use crate::floats::{copy_to, to_tensor};

/// Sequences being decoded, with their KV cache. They are numbered in the order given.
pub struct RaggedBatch<'a> {
    decoder: &'a Decoder,
    cache: KvCache<'a>,
    /// For each sequence, the slot of the cache at each position.
    slot_tables: Vec<Vec<u32>>,
    slots: u32,
    /// The blocks that tokens go through.
    depth: usize,
    /// Those of each sequence, or none at all.
    edits: &'a [Edits],
}

/// Hooks that observe the newest token of each sequence.
pub trait Watcher {
    /// The `weights` of `layer` for `sequence`, as [heads, positions].
    fn attention(&mut self, sequence: usize, layer: usize, weights: &[f32]);
    /// The residual stream after `depth` blocks, with a row for each sequence of a pass.
    fn stream(&mut self, depth: usize, hidden: &Tensor);
}

/// The tokens of one forward pass: the last `new` positions of each of `sequences`.
#[derive(Default)]
struct Pass {
    tokens: Vec<i64>,
    sequences: Vec<usize>,
    new: Vec<usize>,
}

impl<'a> RaggedBatch<'a> {
    /// Fills the KV cache with `prompts`, of which none is empty, leaving `room` for more tokens
    /// after each. Returns the last hidden state of each.
    pub fn prefill(
        decoder: &'a Decoder,
        prompts: &[&[u32]],
        room: usize,
        watcher: Option<&mut (dyn Watcher + '_)>,
    ) -> (Self, Tensor) {
        Self::prefill_edited(decoder, prompts, &[], room, watcher)
    }

    /// [`Self::prefill`] with `edits` for each prompt, or none at all.
    pub(crate) fn prefill_edited(
        decoder: &'a Decoder,
        prompts: &[&[u32]],
        edits: &'a [Edits],
        room: usize,
        mut watcher: Option<&mut (dyn Watcher + '_)>,
    ) -> (Self, Tensor) {
        let (mut batch, passes) = Self::plan(decoder, prompts, edits, room, decoder.spec.layers);
        let forward = |pass| batch.advance_by(pass, watcher.as_deref_mut());
        let last = Tensor::cat(&Vec::from_iter(passes.iter().map(forward)), 0);
        let mut places = vec![0; prompts.len()];
        let order = passes.iter().flat_map(|pass| &pass.sequences);
        order.zip(0..).for_each(|(sequence, place)| places[*sequence] = place);
        (batch, last.index_select(0, &decoder.indices(&places)))
    }

    /// Adds one of `tokens` to each of `sequences`, and returns the last hidden state of each.
    pub fn decode(
        &mut self,
        sequences: &[usize],
        tokens: &[u32],
        watcher: Option<&mut (dyn Watcher + '_)>,
    ) -> Tensor {
        self.cache.before_decoding(&mut self.slot_tables);
        for sequence in sequences {
            let table = &mut self.slot_tables[*sequence];
            table.push(self.cache.next_slot(table, self.slots));
            self.slots += 1;
        }
        let tokens = tokens.iter().map(|token| i64::from(*token)).collect();
        let pass = Pass { tokens, sequences: sequences.into(), new: vec![1; sequences.len()] };
        self.advance_by(&pass, watcher)
    }

    /// The residual stream after `depth` blocks, at each position of each of `texts`, of which
    /// none is empty. The later blocks are not run.
    pub fn hidden_states(decoder: &'a Decoder, texts: &[&[u32]], depth: usize) -> Vec<Tensor> {
        let positions = Vec::from_iter(texts.iter().map(|text| Vec::from_iter(0..text.len())));
        let states = Self::states(decoder, texts, &[], &[depth], &positions);
        states.iter().map(|own| own.get(0)).collect()
    }

    /// The residual stream of each of `texts` at its `positions`, after each of `depths` blocks:
    /// [depths, positions, width]. `edits` are as in [`Self::prefill_edited`].
    pub(crate) fn states(
        decoder: &'a Decoder,
        texts: &[&[u32]],
        edits: &'a [Edits],
        depths: &[usize],
        positions: &[Vec<usize>],
    ) -> Vec<Tensor> {
        let deepest = depths.iter().copied().max().unwrap_or(0);
        let (mut batch, passes) = Self::plan(decoder, texts, edits, 0, deepest);
        let slots = zip(&batch.slot_tables, positions)
            .map(|(table, own)| Vec::from_iter(own.iter().map(|at| table[*at] as usize)));
        let slots = Vec::from_iter(slots);
        let wanted = Vec::from_iter(BTreeSet::from_iter(slots.iter().flatten().copied()));

        // Slots are numbered in the order of the passes.
        let (mut found, mut first) = (Vec::new(), 0);
        for pass in &passes {
            let range = [first, first + pass.tokens.len()]
                .map(|end| wanted.partition_point(|slot| *slot < end));
            let rows = Vec::from_iter(wanted[range[0]..range[1]].iter().map(|slot| slot - first));
            let (mut streams, rows) = (Streams { depths, seen: BTreeMap::new() }, &rows[..]);
            let _ = batch.forward(pass, rows, Some(&mut streams), false);
            found.push(Tensor::stack(
                &Vec::from_iter(depths.iter().map(|depth| &streams.seen[depth])),
                0,
            ));
            first += pass.tokens.len();
        }
        let found = Tensor::cat(&found, 1);
        let of_text = |own: &Vec<usize>| {
            let places = own.iter().map(|slot| wanted.partition_point(|other| other < slot));
            found.index_select(1, &decoder.positions(&Vec::from_iter(places)))
        };
        slots.iter().map(of_text).collect()
    }

    fn plan(
        decoder: &'a Decoder,
        texts: &[&[u32]],
        edits: &'a [Edits],
        room: usize,
        depth: usize,
    ) -> (Self, Vec<Pass>) {
        // A CPU is fastest while a pass's activations stay in its caches.
        let most = if decoder.placement.device.is_cuda() { 4096 } else { 256 };
        // Once sorted, a text's longest prefix in common with an earlier one is with its neighbour.
        let mut order = Vec::from_iter(0..texts.len());
        order.sort_by_key(|sequence| texts[*sequence]);
        let (mut slot_tables, mut slots) = (vec![Vec::new(); texts.len()], 0);
        let (mut passes, mut previous) = (Vec::<Pass>::new(), order[0]);
        for sequence in order {
            let (text, before) = (texts[sequence], &slot_tables[previous]);
            let common = zip(text, texts[previous]).take_while(|(a, b)| a == b).count();
            // The last token is never shared: its hidden state is the sequence's result.
            let shared = common.min(before.len()).min(text.len() - 1);
            let shared = if edits.get(sequence) == edits.get(previous) { shared } else { 0 };
            let new = text.len() - shared;
            let own = slots..slots + new as u32;
            slots = own.end;
            slot_tables[sequence] = before[..shared].iter().copied().chain(own).collect();
            previous = sequence;

            if passes.last().is_none_or(|pass| pass.tokens.len() + new > most) {
                passes.push(Pass::default());
            }
            let last = passes.len() - 1;
            passes[last].tokens.extend(text[shared..].iter().map(|token| i64::from(*token)));
            passes[last].sequences.push(sequence);
            passes[last].new.push(new);
        }
        let longest = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let capacity = slots as usize + room * texts.len();
        let cache = KvCache::new(decoder, depth, capacity, longest + room);
        (Self { decoder, cache, slot_tables, slots, depth, edits }, passes)
    }

    /// The last hidden state of each sequence of `pass`.
    fn advance_by(&mut self, pass: &Pass, watcher: Option<&mut (dyn Watcher + '_)>) -> Tensor {
        let ends = pass.new.iter().scan(0, |end, new| {
            *end += new;
            Some(*end - 1)
        });
        self.forward(pass, &Vec::from_iter(ends), watcher, true)
    }

    /// The residual stream at the tokens of `pass` that are `wanted`, in ascending order. `watcher`
    /// is shown those rows at each depth and, if it `sees_attention`, that too.
    fn forward(
        &mut self,
        pass: &Pass,
        wanted: &[usize],
        watcher: Option<&mut (dyn Watcher + '_)>,
        sees_attention: bool,
    ) -> Tensor {
        let (decoder, _no_grad) = (self.decoder, tch::no_grad_guard());
        let run = |(&at, &new): (&usize, _)| Run { slots: &self.slot_tables[at], new };
        let runs = Vec::from_iter(zip(&pass.sequences, &pass.new).map(run));
        let edits = Vec::from_iter(pass.sequences.iter().filter_map(|at| self.edits.get(*at)));
        let (mut patches, mut end) = (Vec::new(), 0);
        for (run, edits) in zip(&runs, &edits) {
            end += run.new;
            // A position before the run's first was patched in the pass that computed it.
            let own =
                edits.patched.iter().filter(|patch| run.slots.len() - patch.position <= run.new);
            patches.extend(own.map(|patch| (end + patch.position - run.slots.len(), patch)));
        }
        let watches_attention = sees_attention && watcher.is_some();
        let mut context = Context {
            decoder,
            padded: self.cache.pad(&runs, &edits),
            cache: &mut self.cache,
            weights: vec![Vec::new(); if watches_attention { runs.len() } else { 0 }],
            runs: &runs,
            pass,
            wanted,
            patches,
            watcher: watcher.map(|watcher| watcher as _),
        };
        let narrows =
            wanted.len() < pass.tokens.len() && !wanted.is_empty() && context.patches.is_empty();
        let tokens = decoder.indices(&pass.tokens);
        let stream =
            decoder.pass(&tokens, self.depth, narrows.then_some(wanted), None, &mut context);
        context.wanted_rows(stream.hidden)
    }
}

/// Keeps the streams at some depths.
struct Streams<'a> {
    depths: &'a [usize],
    seen: BTreeMap<usize, Tensor>,
}

impl Watcher for Streams<'_> {
    fn attention(&mut self, _sequence: usize, _layer: usize, _weights: &[f32]) {}

    fn stream(&mut self, depth: usize, hidden: &Tensor) {
        if self.depths.contains(&depth) {
            self.seen.insert(depth, hidden.shallow_clone());
        }
    }
}

/// What a pass of either back end attends through, and is patched and watched by.
struct Context<'p, 'a> {
    decoder: &'a Decoder,
    cache: &'p mut KvCache<'a>,
    runs: &'p [Run<'p>],
    padded: Option<Padded>,
    pass: &'p Pass,
    wanted: &'p [usize],
    /// Each with its row.
    patches: Vec<(usize, &'p Patched)>,
    watcher: Option<&'p mut dyn Watcher>,
    weights: Vec<Vec<f32>>,
}

impl Context<'_, '_> {
    /// The wanted rows of `stream`, which may have only those already.
    fn wanted_rows(&self, stream: Tensor) -> Tensor {
        match stream.size()[0] as usize == self.wanted.len() {
            true => stream,
            false => stream.index_select(0, &self.decoder.positions(self.wanted)),
        }
    }

    fn show_attention(&mut self, layer: usize) {
        if let Some(watcher) = &mut self.watcher {
            for (sequence, weights) in zip(&self.pass.sequences, &self.weights) {
                watcher.attention(*sequence, layer, weights);
            }
        }
    }
}

impl libtorch::Context for Context<'_, '_> {
    fn attend(&mut self, layer: usize, qkv: [Tensor; 3]) -> Tensor {
        let padded = self.padded.as_ref().expect("the cache is libtorch's too");
        let attended = self.cache.attend_padded((self.runs, padded), layer, qkv, &mut self.weights);
        self.show_attention(layer);
        attended
    }

    fn hook(&mut self, depth: usize, stream: Tensor) -> Tensor {
        for (row, patch) in self.patches.iter().filter(|(_, patch)| patch.depth == depth) {
            stream.get(*row as i64).copy_(&Tensor::from_slice(&patch.state));
        }
        let shown = self.watcher.is_some().then(|| self.wanted_rows(stream.shallow_clone()));
        if let Some((watcher, shown)) = self.watcher.as_mut().zip(shown) {
            watcher.stream(depth, &shown);
        }
        stream
    }
}

impl waymark_kernels::Context for Context<'_, '_> {
    fn attend(&mut self, layer: usize, qkv: [&mut [f32]; 3], attended: &mut [f32]) {
        self.cache.attend_fused(self.runs, layer, qkv, attended, &mut self.weights);
        self.show_attention(layer);
    }

    fn hook(&mut self, depth: usize, stream: &mut [f32]) {
        if self.watcher.is_some() || !self.patches.is_empty() {
            let copy = to_tensor(stream, self.decoder.spec.width);
            copy_to(&libtorch::Context::hook(self, depth, copy), stream);
        }
    }
}
