//! The KV cache of a [`RaggedBatch`](super::RaggedBatch), and attention over it.

use std::iter::{repeat_n, zip};

use tch::{Kind, Tensor};
use waymark_decoder::Spec;
use waymark_kernels::decode::{Layer, Run};

use super::attention::{Rope, attention, cos_sin};
use super::edits::Edits;
use super::{Config, Decoder};
use crate::backend::Backend;
use crate::floats::to_vec;

/// Numbered slots, each of which holds one token's keys and values.
pub struct KvCache<'a> {
    decoder: &'a Decoder,
    buffers: Buffers,
    /// The most in a sequence.
    positions: usize,
    /// Whether each sequence has a row of slots to itself, one for each position.
    in_rows: bool,
}

/// For each layer, keys and values of [kv_heads, slots, head_size]. Then the RoPE table,
/// [positions, head_size]: cosines, then sines.
enum Buffers {
    Fused(Vec<[Vec<f32>; 2]>, Vec<f32>),
    Libtorch(Vec<[Tensor; 2]>, Tensor),
}

/// The runs of a pass as dense tensors, with queries padded on the left and keys on the right.
pub struct Padded {
    rope: Rope,
    /// [runs x most new tokens]: the token of each query.
    queries: Tensor,
    /// [tokens]: the query of each token.
    tokens: Tensor,
    /// [tokens]: the slot of each token.
    written: Tensor,
    /// [runs x most positions]: the slot of each key, unless the cache's rows are read in place.
    slots: Option<Tensor>,
    /// The row of each run.
    rows: Vec<usize>,
    /// [runs, 1, most new tokens, most positions]: whether a query sees a key.
    visible: Tensor,
    /// The layers of each knockout, and what it lets be seen, shaped as `visible`.
    knocked_out: Vec<(Vec<usize>, Tensor)>,
}

impl<'a> KvCache<'a> {
    /// Room for `slots` tokens in `layers`, in sequences of at most `positions`.
    pub fn new(decoder: &'a Decoder, layers: usize, slots: usize, positions: usize) -> Self {
        let (config, placement) = (&decoder.config, decoder.placement);
        let shape = [config.kv_heads, slots as i64, config.head_size];
        let cos_sin = cos_sin(config, positions as i64, placement);
        let buffers = if decoder.backend == Backend::Fused {
            let buffer = |_| vec![0.0; shape.iter().product::<i64>() as usize];
            Buffers::Fused((0..layers).map(|_| [(); 2].map(buffer)).collect(), to_vec(&cos_sin))
        } else {
            let buffer = |_| Tensor::empty(shape, (placement.kind, placement.device));
            Buffers::Libtorch((0..layers).map(|_| [(); 2].map(buffer)).collect(), cos_sin)
        };
        Self { decoder, buffers, positions, in_rows: false }
    }

    /// The slot for the next token of a sequence that has the slots `table`. `free` is the first
    /// that none has.
    pub fn next_slot(&self, table: &[u32], free: u32) -> u32 {
        if self.in_rows { table[0] + table.len() as u32 } else { free }
    }

    /// Readies the cache for decoding the sequences that have the slots `tables`. The kernels read
    /// any slots, but libtorch would copy scattered ones at each step, so they are put in rows once.
    pub fn before_decoding(&mut self, tables: &mut [Vec<u32>]) {
        let Buffers::Libtorch(layers, _) = &mut self.buffers else { return };
        if std::mem::replace(&mut self.in_rows, true) {
            return;
        }
        let (positions, mut sources) = (self.positions, Vec::new());
        for table in tables {
            let first = sources.len() as u32;
            sources.extend(padded(table, positions));
            table.iter_mut().zip(first..).for_each(|(slot, new)| *slot = new);
        }
        let sources = self.decoder.indices(&sources);
        layers.iter_mut().flatten().for_each(|buffer| *buffer = buffer.index_select(1, &sources));
    }

    /// What libtorch needs to attend from `runs`, which have `edits`, if it is to.
    pub fn pad(&self, runs: &[Run], edits: &[&Edits]) -> Option<Padded> {
        let Buffers::Libtorch(layers, cos_sin) = &self.buffers else { return None };
        let (decoder, row_length) = (self.decoder, self.positions);
        let most_new = runs.iter().map(|run| run.new).max().unwrap_or(0);
        let longest = runs.iter().map(|run| run.slots.len()).max().unwrap_or(0);
        // In place, finished sequences are attended from too, which a copy of the few others beats.
        let all_rows = layers.first().map_or(0, |[keys, _]| keys.size()[1] as usize / row_length);
        let in_place = self.in_rows && 4 * runs.len() >= all_rows;
        let row = |(index, run): (usize, &Run)| {
            if in_place { run.slots[0] as usize / row_length } else { index }
        };
        let rows = Vec::from_iter(runs.iter().enumerate().map(row));
        let count = if in_place { all_rows } else { runs.len() };

        // A query that is only padding repeats the first token.
        let mut queries = vec![0; count * most_new];
        let [mut positions, mut tokens, mut written] = [(); 3].map(|()| Vec::new());
        for (run, row) in zip(runs, &rows) {
            let first = run.slots.len() - run.new;
            for (position, query) in zip(first..run.slots.len(), (row + 1) * most_new - run.new..) {
                queries[query] = tokens.len() as i64;
                tokens.push(query as i64);
                positions.push(position as i64);
                written.push(i64::from(run.slots[position]));
            }
        }
        let slots = || Vec::from_iter(runs.iter().flat_map(|run| padded(run.slots, longest)));
        let (positions, queries) = (decoder.indices(&positions), decoder.indices(&queries));
        let own = positions.index_select(0, &queries).view([count as i64, 1, -1, 1]);
        let all = Tensor::arange(longest as i64, (Kind::Int64, decoder.placement.device));
        let cos_sin = cos_sin.index_select(0, &positions);
        let knock_outs = edits.first().map_or(&[][..], |edits| &edits.knocked_out);
        let knocked_out = knock_outs.iter().enumerate().map(|(index, first)| {
            // For each key, the first position that may not see it.
            let mut hidden_from = vec![i64::MAX; count * longest];
            for (edits, row) in zip(edits, &rows) {
                for span in &edits.knocked_out[index].spans {
                    let keys = &mut hidden_from[row * longest..][span.clone()];
                    keys.iter_mut().for_each(|from| *from = (span.end as i64).min(*from));
                }
            }
            let hidden_from = decoder.indices(&hidden_from).view([count as i64, 1, 1, -1]);
            (first.layers.clone(), own.lt_tensor(&hidden_from))
        });
        Some(Padded {
            knocked_out: knocked_out.collect(),
            rope: Rope::new(&cos_sin, decoder.config.heads, decoder.placement.kind),
            visible: own.ge_tensor(&all),
            queries,
            tokens: decoder.indices(&tokens),
            written: decoder.indices(&written),
            slots: (!in_place).then(|| decoder.indices(&slots())),
            rows,
        })
    }
}

/// `slots`, padded to `length` with a filled one, as an empty one may hold NaN, which no mask hides.
fn padded(slots: &[u32], length: usize) -> impl Iterator<Item = i64> {
    slots.iter().chain(repeat_n(&slots[0], length - slots.len())).map(|slot| i64::from(*slot))
}

/// These store the new tokens' keys and values, and attend from their queries. `weights` is empty, or
/// receives the attention weights of each run's last token: [heads, positions].
impl KvCache<'_> {
    pub fn attend_fused(
        &mut self,
        runs: &[Run],
        layer: usize,
        [queries, keys, values]: [&mut [f32]; 3],
        attended: &mut [f32],
        weights: &mut [Vec<f32>],
    ) {
        let Buffers::Fused(layers, waves) = &mut self.buffers else {
            unreachable!("it is the decoder's")
        };
        let (Spec { heads, kv_heads, head_size, .. }, [all_keys, all_values]) =
            (&self.decoder.spec, &mut layers[layer]);
        let (heads, kv_heads, head_size) = (*heads, *kv_heads, *head_size);
        let mut layer =
            Layer { keys: all_keys, values: all_values, heads, kv_heads, head_size, waves };
        layer.store(runs, queries, keys, values);
        layer.attend(runs, queries, attended, weights);
    }

    pub fn attend_padded(
        &self,
        (all_runs, padded): (&[Run], &Padded),
        layer: usize,
        [queries, keys, values]: [Tensor; 3],
        weights: &mut [Vec<f32>],
    ) -> Tensor {
        let Buffers::Libtorch(layers, _) = &self.buffers else {
            unreachable!("it is the decoder's")
        };
        let Config { heads, kv_heads, head_size, .. } = self.decoder.config;
        let knocked_out = padded.knocked_out.iter().filter(|(layers, _)| layers.contains(&layer));
        let visible =
            knocked_out.fold(padded.visible.shallow_clone(), |all, (_, own)| all.logical_and(own));
        let (runs, _, _, longest) = padded.visible.size4().expect("a mask has four dimensions");
        let rotate = |x: &Tensor| padded.rope.apply(&x.unsqueeze(0)).squeeze_dim(0);
        let new = [rotate(&keys), values];
        // -> [runs, kv_heads, positions, head_size]
        let [keys, values] = [0, 1].map(|index| {
            let buffer = layers[layer][index].shallow_clone().index_copy_(
                1,
                &padded.written,
                &new[index].transpose(0, 1),
            );
            let rows =
                padded.slots.as_ref().map(|slots| buffer.index_select(1, slots)).unwrap_or(buffer);
            rows.view([kv_heads, runs, -1, head_size]).narrow(2, 0, longest).transpose(0, 1)
        });
        // -> [runs, heads, new tokens, head_size]
        let queries = rotate(&queries).index_select(0, &padded.queries);
        let queries = queries.view([runs, -1, heads, head_size]).transpose(1, 2);

        if !weights.is_empty() {
            let last = queries.select(2, -1).reshape([runs, kv_heads, -1, head_size]);
            // In bf16, a score of 100 would be off by up to a quarter.
            let scores =
                last.to_kind(Kind::Float).matmul(&keys.to_kind(Kind::Float).transpose(2, 3));
            let hidden = visible.narrow(2, -1, 1).logical_not();
            let scores =
                (scores / (head_size as f64).sqrt()).masked_fill(&hidden, f64::NEG_INFINITY);
            let all = to_vec(&scores.softmax(-1, Kind::Float));
            for ((run, row), weights) in zip(zip(all_runs, &padded.rows), weights) {
                let own =
                    all.chunks(longest as usize).skip(row * heads as usize).take(heads as usize);
                *weights = own.flat_map(|row| &row[..run.slots.len()]).copied().collect();
            }
        }
        let attended = attention([queries, keys, values], Some(&visible));
        attended.transpose(1, 2).reshape([-1, heads * head_size]).index_select(0, &padded.tokens)
    }
}
