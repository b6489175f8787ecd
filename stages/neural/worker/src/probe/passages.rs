//! The embedding of each passage: its mean hidden state, at unit length.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use tch::Kind;
use waymark_neural::Tokenizer;

use crate::model::{Decoder, RaggedBatch};

/// The tokens of passages whose keys and values are held at once.
const TOKENS_AT_ONCE: usize = 1024;

/// Encodes each distinct passage once, and keeps it until its last use.
pub struct Passages<'a> {
    decoder: &'a Decoder,
    tokenizer: &'a Tokenizer,
    /// The blocks that a passage goes through.
    depth: usize,
    uses_left: HashMap<String, usize>,
    embeddings: HashMap<String, Vec<f32>>,
}

impl<'a> Passages<'a> {
    pub fn new(decoder: &'a Decoder, tokenizer: &'a Tokenizer, depth: usize) -> Self {
        Self { decoder, tokenizer, depth, uses_left: HashMap::new(), embeddings: HashMap::new() }
    }

    /// Counts one later use of `text`, and fails if the model cannot read it.
    pub fn register(&mut self, text: &str) -> Result<()> {
        if let Some(uses) = self.uses_left.get_mut(text) {
            *uses += 1;
            return Ok(());
        }
        let ((tokens, own), context) = (self.tokens(text)?, self.decoder.config.context);
        ensure!(!own.is_empty(), "the passage `{text}` has no tokens");
        let count = tokens.len();
        ensure!(
            count as i64 <= context,
            "a passage has {count} tokens, and the model reads {context}"
        );
        self.uses_left.insert(text.to_owned(), 1);
        Ok(())
    }

    /// The unit vectors of each list of texts, as one flattened [texts, width] a list.
    pub fn take(&mut self, lists: &[&[String]]) -> Result<Vec<Vec<f32>>> {
        // Sorted, so that passages with a shared prefix are in one batch.
        let texts = lists.iter().copied().flatten();
        let new = BTreeSet::from_iter(texts.filter(|text| !self.embeddings.contains_key(*text)));
        let (mut group, mut size, count) = (Vec::new(), 0, new.len());
        for (index, text) in new.into_iter().enumerate() {
            let (tokens, own) = self.tokens(text)?;
            size += tokens.len();
            group.push((text, tokens, own));
            if size >= TOKENS_AT_ONCE || index + 1 == count {
                let rows = Vec::from_iter(group.iter().map(|(_, tokens, _)| &tokens[..]));
                let streams = RaggedBatch::hidden_states(self.decoder, &rows, self.depth);
                for ((text, _, own), stream) in group.drain(..).zip(streams) {
                    let own = stream.index_select(0, &self.decoder.indices(&own));
                    let mean = Vec::try_from(own.mean_dim(0, false, Kind::Float))?;
                    self.embeddings.insert(text.clone(), unit(mean));
                }
                size = 0;
            }
        }
        let mut release = |list: &[String]| {
            let mut embeddings = Vec::new();
            for text in list {
                embeddings.extend_from_slice(&self.embeddings[text]);
                match self.uses_left.get_mut(text) {
                    Some(uses) if *uses > 1 => *uses -= 1,
                    _ => drop(self.embeddings.remove(text)),
                }
            }
            embeddings
        };
        Ok(lists.iter().map(|list| release(list)).collect())
    }

    /// The tokens of `text`, and the positions to average. The first token of a sequence is an
    /// attention sink, whose huge state is about the same in every passage. It is read but left
    /// out, as are the tokens that the tokenizer adds, such as `<s>`.
    fn tokens(&self, text: &str) -> Result<(Vec<u32>, Vec<i64>)> {
        let (tokens, places) = self.tokenizer.encode_placed(text, true)?;
        let own = (0..).zip(places).filter(|(_, place)| place.end > 0);
        Ok(match Vec::from_iter(own.map(|(position, _)| position)) {
            // A passage of one token would be all sink, so the end token takes that role.
            own if own == [0] => ([&[self.tokenizer.end()], &tokens[..]].concat(), vec![1]),
            own => (tokens, own.into_iter().filter(|position| *position > 0).collect()),
        })
    }
}

/// `vector` at length one, unless it is zero.
pub fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = waymark_kernels::norm(&vector).max(1e-12) as f32;
    vector.iter_mut().for_each(|value| *value /= length);
    vector
}
