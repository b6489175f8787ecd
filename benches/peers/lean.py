"""A LLaMA's training loss in as few passes over memory as eager PyTorch allows."""

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import LlamaForCausalLM

# The target that `cross_entropy` skips.
IGNORED = -100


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

    def normed(self, hidden: Tensor, gain: Tensor) -> Tensor:
        return F.rms_norm(hidden, gain.shape, gain, self.eps)

    def loss(self, tokens: Tensor) -> Tensor:
        rows, length = tokens.shape
        counts = [self.heads, self.kv_heads, self.kv_heads]
        hidden = F.embedding(tokens.flatten(), self.embedding)  # [rows * length, width]
        for first_gain, qkv, out, second_gain, gate_up, down in self.layers:
            projected = F.linear(self.normed(hidden, first_gain), qkv)
            pairs = torch.view_as_complex(projected.view(rows, length, sum(counts), -1, 2))
            heads = torch.view_as_real(pairs * self.rotation).flatten(3)
            q, k, v = (part.transpose(1, 2) for part in heads.split(counts, 2))
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
            hidden = torch.addmm(hidden, mixed.transpose(1, 2).reshape(rows * length, -1), out.t())
            gate, up = F.linear(self.normed(hidden, second_gain), gate_up).chunk(2, 1)
            hidden = torch.addmm(hidden, F.silu(gate) * up, down.t())
        targets = F.pad(tokens[:, 1:], (0, 1), value=IGNORED).flatten()
        return F.cross_entropy(F.linear(self.normed(hidden, self.norm), self.head), targets)
