"""A LLaMA's training loss in as few passes over memory as eager PyTorch allows."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import Function, FunctionCtx
from transformers import LlamaForCausalLM

# The target that `cross_entropy` skips.
IGNORED = -100


# mypy runs without PyTorch, and so knows nothing of this base class.
class Normalise(Function):  # type: ignore[misc, unused-ignore]
    """RMSNorm without its gain. On a CPU, `F.rms_norm` is a chain of small operations."""

    @staticmethod
    def forward(context: FunctionCtx, hidden: Tensor, eps: float) -> Tensor:
        length = torch.linalg.vector_norm(hidden, dim=1, keepdim=True)
        scale = length.square_().div_(hidden.shape[1]).add_(eps).rsqrt_()
        normed = hidden * scale
        context.save_for_backward(normed, scale)
        return normed

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> tuple[Tensor, None]:
        normed, scale = context.saved_tensors
        along = (gradient * normed).sum(1, keepdim=True)
        return gradient.addcmul_(normed, along, value=-1 / normed.shape[1]).mul_(scale), None


class SwiGlu(Function):  # type: ignore[misc, unused-ignore]
    """Writes both halves of its gradient in place, where autograd would copy to join them."""

    @staticmethod
    def forward(context: FunctionCtx, projected: Tensor) -> Tensor:
        gate, up = projected.chunk(2, 1)
        opened = F.silu(gate)
        context.save_for_backward(gate, up, opened)
        return opened * up

    @staticmethod
    def backward(context: FunctionCtx, gradient: Tensor) -> Tensor:
        gate, up, opened = context.saved_tensors
        joined = gradient.new_empty(len(gate), 2 * gate.shape[1])
        of_gate, of_up = joined.chunk(2, 1)
        torch.mul(gradient, opened, out=of_up)
        torch.ops.aten.silu_backward.grad_input(gradient.mul_(up), gate, grad_input=of_gate)
        return joined


class Lean:
    """The weights of a `LlamaForCausalLM`, laid out for speed."""

    def __init__(self, model: LlamaForCausalLM, block: int) -> None:
        config = model.config
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_size, self.eps = config.head_dim, config.rms_norm_eps

        def joined(*parts: Tensor) -> Tensor:
            return torch.cat(parts).detach().requires_grad_()

        def paired(weight: Tensor) -> Tensor:
            """Puts each two rows that RoPE mixes side by side, as one complex number."""
            return weight.unflatten(0, (-1, 2, self.head_size // 2)).transpose(1, 2).flatten(0, 2)

        def layer_weights(layer: torch.nn.Module) -> list[Tensor]:
            attention, mlp = layer.self_attn, layer.mlp
            queries, keys = paired(attention.q_proj.weight), paired(attention.k_proj.weight)
            return [
                joined(layer.input_layernorm.weight),
                joined(queries, keys, attention.v_proj.weight),
                joined(attention.o_proj.weight),
                joined(layer.post_attention_layernorm.weight),
                joined(mlp.gate_proj.weight, mlp.up_proj.weight),
                joined(mlp.down_proj.weight),
            ]

        self.embedding = joined(model.model.embed_tokens.weight)
        self.layers = [layer_weights(layer) for layer in model.model.layers]
        self.norm, self.head = joined(model.model.norm.weight), joined(model.lm_head.weight)
        # [position, head, pair]. Values turn by nothing, so one product serves all three.
        angles = torch.outer(torch.arange(block), model.model.rotary_emb.inv_freq)[:, None]
        turning = torch.arange(self.heads + 2 * self.kv_heads) < self.heads + self.kv_heads
        angles = angles * turning[:, None]
        self.rotation = torch.polar(torch.ones_like(angles), angles)

    def parameters(self) -> list[Tensor]:
        return [self.embedding, *(w for layer in self.layers for w in layer), self.norm, self.head]

    def project(self, hidden: Tensor, gain: Tensor, weight: Tensor) -> Tensor:
        """RMSNorm and then a linear layer. The gain goes onto the smaller of the two matrices."""
        normed = Normalise.apply(hidden, self.eps)
        if len(weight) < len(normed):
            return F.linear(normed, weight * gain)
        return F.linear(normed * gain, weight)

    def loss(self, tokens: Tensor) -> Tensor:
        rows, length = tokens.shape
        counts = [self.heads, self.kv_heads, self.kv_heads]
        hidden = F.embedding(tokens.flatten(), self.embedding)  # [rows * length, width]
        for first_gain, qkv, out, second_gain, gate_up, down in self.layers:
            projected = self.project(hidden, first_gain, qkv)
            pairs = torch.view_as_complex(projected.view(rows, length, sum(counts), -1, 2))
            heads = torch.view_as_real(pairs * self.rotation).flatten(3)
            q, k, v = (part.transpose(1, 2) for part in heads.split(counts, 2))
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            hidden = torch.addmm(hidden, mixed.transpose(1, 2).reshape(rows * length, -1), out.t())
            inner = SwiGlu.apply(self.project(hidden, second_gain, gate_up))
            hidden = torch.addmm(hidden, inner, down.t())
        targets = F.pad(tokens[:, 1:], (0, 1), value=IGNORED).flatten()
        return F.cross_entropy(self.project(hidden, self.norm, self.head), targets)
