//! Routing tokens to a sparse mixture of experts and back, on libtorch.

use tch::{Kind, Tensor};

/// What one layer's router decided.
pub struct Routing {
    /// [tokens, experts]
    probabilities: Tensor,
    /// [tokens, experts a token]
    chosen: Tensor,
    /// The token of each row that the experts get, and that expert's share in its output.
    tokens: Tensor,
    shares: Tensor,
}

impl Routing {
    /// Chooses the experts of each row of `x`, given its `logits`. Returns each expert's rows too.
    /// One that has none still runs, so that every weight has a gradient.
    pub fn new(logits: &Tensor, x: &Tensor, per_token: i64) -> (Self, Vec<Tensor>) {
        let probabilities = logits.softmax(-1, Kind::Float);
        let (gates, chosen) = probabilities.topk(per_token, -1, true, true);
        let gates = &gates / gates.sum_dim_intlist(-1, true, None);

        // One slot a token and chosen expert, sorted by expert.
        let slots = chosen.view(-1);
        let order = slots.argsort_stable(true, 0, false);
        let tokens = order.floor_divide_scalar(per_token);
        let counts = slots.bincount(None::<Tensor>, logits.size()[1]);
        let counts = Vec::<i64>::try_from(counts).expect("a count is a vector of integers");
        let inputs = x.index_select(0, &tokens).split_with_sizes(counts, 0);
        let shares = gates.view([-1, 1]).index_select(0, &order);
        (Self { probabilities, chosen, tokens, shares }, inputs)
    }

    /// The weighted sum of the experts' `outputs` for each token.
    pub fn mix(&self, outputs: &[Tensor]) -> Tensor {
        let weighted = Tensor::cat(outputs, 0) * &self.shares;
        let size = [self.chosen.size()[0], weighted.size()[1]];
        Tensor::zeros(size, (Kind::Float, weighted.device())).index_add(0, &self.tokens, &weighted)
    }
}

/// The Switch Transformer's load-balancing loss, pooled over layers as in `transformers`.
/// `segments` is 0 at padding, which is left out. A model without experts has none.
pub fn balance_loss(layers: &[Routing], segments: &[i64]) -> Option<Tensor> {
    let first = &layers.first()?.probabilities;
    let real = Tensor::from_slice(segments).to_device(first.device()).ne(0).to_kind(Kind::Float);
    let weights = &real / (real.sum(None) * layers.len() as f64);
    let mean = |of: fn(&Routing) -> Tensor| -> Tensor {
        layers.iter().map(|layer| weights.matmul(&of(layer))).sum()
    };
    let load = mean(|layer| layer.probabilities.zeros_like().scatter_value(1, &layer.chosen, 1.0));
    let probability = mean(|layer| layer.probabilities.shallow_clone());
    Some(load.dot(&probability) * first.size()[1] as f64)
}
