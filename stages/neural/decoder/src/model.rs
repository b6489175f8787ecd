//! The architecture.

use crate::{Backend, Load};

/// The sizes and options of a decoder.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the sizes are the parameters of `model.pretrain`")]
pub struct Spec {
    pub vocabulary: usize,
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub ffn: usize,
    pub norm_eps: f64,
    /// The rotary embedding's angle a position for each pair, and its factor on cos and sin.
    pub rope: (Vec<f32>, f32),
    /// Whether queries, keys and values have a bias, as in Qwen2.
    pub qkv_bias: bool,
    /// Whether each head's queries and keys are normed, as in Qwen3.
    pub qk_norm: bool,
    /// A sparse mixture in place of each feed-forward network, as in Mixtral.
    pub experts: Option<Experts>,
    /// Whether the output layer is the embedding table.
    pub tie_embeddings: bool,
}

/// The size of a mixture of experts.
#[derive(Debug, Clone, Copy)]
pub struct Experts {
    /// The experts in a layer.
    pub count: usize,
    /// Those that each token goes to.
    pub per_token: usize,
}

/// A decoder whose linear layers are of type `L`, and its norms of type `N`.
pub struct Model<L, N> {
    embedding: L,
    blocks: Vec<Block<L, N>>,
    norm: N,
    head: Option<L>,
}

struct Block<L, N> {
    attention_norm: N,
    qkv: L,
    output: L,
    qk_norms: Option<[N; 2]>,
    feed_forward_norm: N,
    feed_forward: FeedForward<L>,
}

enum FeedForward<L> {
    Dense(SwiGlu<L>),
    Sparse { router: L, experts: Vec<SwiGlu<L>>, per_token: usize },
}

struct SwiGlu<L> {
    gate_up: L,
    down: L,
}

impl<L, N> Model<L, N> {
    /// Asks `from` for each layer. New weights are drawn in this order, so a seed depends on it.
    pub fn load<W: Load<Linear = L, Norm = N>>(
        spec: &Spec,
        from: &mut W,
    ) -> Result<Self, W::Error> {
        let table = |from: &mut W, name: &str| {
            from.linear(spec.width, &[(name.to_owned(), spec.vocabulary)], false)
        };
        let embedding = table(from, "model.embed_tokens")?;
        let blocks = (0..spec.layers).map(|layer| Block::load(spec, layer, from));
        Ok(Self {
            embedding,
            blocks: blocks.collect::<Result<_, _>>()?,
            norm: from.norm("model.norm".to_owned(), spec.width)?,
            head: (!spec.tie_embeddings).then(|| table(from, "lm_head")).transpose()?,
        })
    }

    /// The residual stream after the first `depth` blocks: [tokens, width].
    pub fn forward<'a, B>(&'a self, pass: &mut B, depth: usize) -> B::Tensor
    where
        B: Backend<'a, Linear = L, Norm = N>,
    {
        let embedded = pass.embed(&self.embedding);
        let mut stream = pass.hook(0, embedded);
        for (layer, block) in self.blocks[..depth].iter().enumerate() {
            let x = pass.norm(&block.attention_norm, &stream);
            let mut qkv = pass.linears(&block.qkv, &x);
            if let Some(norms) = &block.qk_norms {
                qkv = pass.norm_heads(norms, qkv);
            }
            let mut attended = pass.attend(layer, qkv);
            if layer + 1 == depth {
                // After the last attention, no token reads another.
                [stream, attended] = [stream, attended].map(|x| pass.wanted_rows(x));
            }
            let branch = pass.linear(&block.output, &attended);
            stream = pass.add(stream, branch, 2 * layer);

            let x = pass.norm(&block.feed_forward_norm, &stream);
            stream = match &block.feed_forward {
                FeedForward::Dense(network) => {
                    let branch = network.forward(pass, &x);
                    pass.add(stream, branch, 2 * layer + 1)
                }
                FeedForward::Sparse { router, experts, per_token } => {
                    let (routing, inputs) = pass.route(router, &x, *per_token);
                    let outputs = experts.iter().zip(inputs).map(|(own, x)| own.forward(pass, &x));
                    let outputs = outputs.collect();
                    pass.add_experts(stream, routing, outputs, 2 * layer + 1)
                }
            };
            stream = pass.hook(layer + 1, stream);
        }
        stream
    }

    /// Any rows of the last block's `stream`, after the final norm.
    pub fn features<'a, B>(&'a self, pass: &mut B, stream: &B::Tensor) -> B::Tensor
    where
        B: Backend<'a, Linear = L, Norm = N>,
    {
        pass.norm(&self.norm, stream)
    }

    /// The logits of the token after each of those rows: [rows, vocabulary].
    pub fn logits<'a, B>(&'a self, pass: &mut B, stream: &B::Tensor) -> B::Tensor
    where
        B: Backend<'a, Linear = L, Norm = N>,
    {
        let features = self.features(pass, stream);
        pass.linear(self.head.as_ref().unwrap_or(&self.embedding), &features)
    }
}

impl<L, N> Block<L, N> {
    fn load<W>(spec: &Spec, layer: usize, from: &mut W) -> Result<Self, W::Error>
    where
        W: Load<Linear = L, Norm = N>,
    {
        let Spec { width, head_size, .. } = *spec;
        let (queries, keys) = (spec.heads * head_size, spec.kv_heads * head_size);
        let name = |part: &str| format!("model.layers.{layer}.{part}");
        let projection = |part: &str, outputs| (name(&format!("self_attn.{part}_proj")), outputs);
        let qkv = [projection("q", queries), projection("k", keys), projection("v", keys)];
        Ok(Self {
            attention_norm: from.norm(name("input_layernorm"), width)?,
            qkv: from.linear(width, &qkv, spec.qkv_bias)?,
            output: from.linear(queries, &[projection("o", width)], false)?,
            qk_norms: match spec.qk_norm {
                true => Some([
                    from.norm(name("self_attn.q_norm"), head_size)?,
                    from.norm(name("self_attn.k_norm"), head_size)?,
                ]),
                false => None,
            },
            feed_forward_norm: from.norm(name("post_attention_layernorm"), width)?,
            feed_forward: match spec.experts {
                None => {
                    let names = ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"].map(name);
                    FeedForward::Dense(SwiGlu::load(spec, names, from)?)
                }
                Some(Experts { count, per_token }) => {
                    let name = |part: &str| name(&format!("block_sparse_moe.{part}"));
                    let router = from.linear(width, &[(name("gate"), count)], false)?;
                    let expert = |index| {
                        let names = [1, 3, 2].map(|part| name(&format!("experts.{index}.w{part}")));
                        SwiGlu::load(spec, names, from)
                    };
                    let experts = (0..count).map(expert).collect::<Result<_, _>>()?;
                    FeedForward::Sparse { router, experts, per_token }
                }
            },
        })
    }
}

impl<L> SwiGlu<L> {
    fn load<W: Load<Linear = L>>(
        spec: &Spec,
        [gate, up, down]: [String; 3],
        from: &mut W,
    ) -> Result<Self, W::Error> {
        Ok(Self {
            gate_up: from.linear(spec.width, &[(gate, spec.ffn), (up, spec.ffn)], false)?,
            down: from.linear(spec.ffn, &[(down, spec.width)], false)?,
        })
    }

    fn forward<'a, B: Backend<'a, Linear = L>>(&'a self, pass: &mut B, x: &B::Tensor) -> B::Tensor {
        let gate_up = pass.linears(&self.gate_up, x);
        let inner = pass.swiglu(gate_up);
        pass.linear(&self.down, &inner)
    }
}
