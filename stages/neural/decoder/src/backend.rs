//! What a back end provides: its layers, and the operations on them.

/// Makes a back end's layers. Names are those of Hugging Face checkpoints, less `.weight`.
pub trait Load {
    /// One or more weight matrices that read the same input. An embedding table is one too.
    type Linear;
    /// The weight of an RMSNorm.
    type Norm;
    /// Why a layer cannot be made.
    type Error;

    /// The matrices that `parts` name, each with its number of outputs.
    fn linear(
        &mut self,
        inputs: usize,
        parts: &[(String, usize)],
        bias: bool,
    ) -> Result<Self::Linear, Self::Error>;

    /// The norm called `name`.
    fn norm(&mut self, name: String, size: usize) -> Result<Self::Norm, Self::Error>;
}

/// One forward pass. It knows its tokens and what each attends to, and records what a backward pass
/// needs if there is to be one.
pub trait Backend<'a> {
    /// See [`Load::Linear`].
    type Linear;
    /// See [`Load::Norm`].
    type Norm;
    /// Activations, with a row for each token.
    type Tensor;
    /// The outputs of a [`Self::Linear`] that has several matrices.
    type Parts;
    /// The experts that each token goes to, and their shares in its output.
    type Routing;

    /// The row of `table` for each token of the pass.
    fn embed(&mut self, table: &'a Self::Linear) -> Self::Tensor;

    /// RMSNorm.
    fn norm(&mut self, norm: &'a Self::Norm, x: &Self::Tensor) -> Self::Tensor;

    /// The output of a layer that has one matrix.
    fn linear(&mut self, layer: &'a Self::Linear, x: &Self::Tensor) -> Self::Tensor;

    /// The outputs of a layer that has several.
    fn linears(&mut self, layer: &'a Self::Linear, x: &Self::Tensor) -> Self::Parts;

    /// RMSNorm of each head of the queries and of the keys.
    fn norm_heads(&mut self, norms: &'a [Self::Norm; 2], qkv: Self::Parts) -> Self::Parts;

    /// RoPE, and then causal grouped-query attention in the block `layer`.
    fn attend(&mut self, layer: usize, qkv: Self::Parts) -> Self::Tensor;

    /// `silu(gate) x up`
    fn swiglu(&mut self, gate_up: Self::Parts) -> Self::Tensor;

    /// Adds a branch to the residual stream, after [dropout](crate::Dropout) with the mask `site`.
    fn add(&mut self, stream: Self::Tensor, branch: Self::Tensor, site: usize) -> Self::Tensor;

    /// Sends each row of `x` to its `per_token` likeliest experts. Returns each expert's rows.
    fn route(
        &mut self,
        router: &'a Self::Linear,
        x: &Self::Tensor,
        per_token: usize,
    ) -> (Self::Routing, Vec<Self::Tensor>);

    /// [`Self::add`] for the branch that is the weighted sum of the experts' `outputs`.
    fn add_experts(
        &mut self,
        stream: Self::Tensor,
        routing: Self::Routing,
        outputs: Vec<Self::Tensor>,
        site: usize,
    ) -> Self::Tensor;

    /// The rows of `x` whose final states are wanted.
    fn wanted_rows(&mut self, x: Self::Tensor) -> Self::Tensor;

    /// Shows the residual stream after `depth` blocks to the pass's owner, who may change it.
    fn hook(&mut self, depth: usize, stream: Self::Tensor) -> Self::Tensor;
}
