"""A two-layer Llama of random weights, quick enough for thousands of tokens, and its plain forward pass."""

import json

import tokenizers
import torch
from safetensors.torch import save_file

WIDTH, HEADS, KV_HEADS, SIZE, INNER, LAYERS, GROUP = 256, 4, 2, 64, 512, 2, 128
# Not a multiple of 32, so the library pads it.
VOCABULARY, BOS, EOS = 259, 256, 257
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "num_hidden_layers": LAYERS,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 4096,
    "rms_norm_eps": 1e-5,
    "eos_token_id": EOS,
}
_SHAPES = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KV_HEADS * SIZE, WIDTH),
    "self_attn.v_proj": (KV_HEADS * SIZE, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (INNER, WIDTH),
    "mlp.up_proj": (INNER, WIDTH),
    "mlp.down_proj": (WIDTH, INNER),
}


def _weights():
    """The layers' are multiples of 1/64 from -8 to 7, which each of the formats holds exactly."""
    random = torch.Generator().manual_seed(0)
    weights = {
        "model.embed_tokens": torch.randn(VOCABULARY, WIDTH, generator=random),
        "lm_head": torch.randn(VOCABULARY, WIDTH, generator=random) / 8,
        "model.norm": torch.ones(WIDTH),
    }
    for layer in range(LAYERS):
        for name in ("input_layernorm", "post_attention_layernorm"):
            weights[f"model.layers.{layer}.{name}"] = torch.ones(WIDTH) * 1.5
        for name, shape in _SHAPES.items():
            weights[f"model.layers.{layer}.{name}"] = torch.randint(-7, 8, shape, generator=random) / 64
    return {name: weight.half().float() for name, weight in weights.items()}


WEIGHTS = _weights()


def _packed(levels, dim):
    parts = levels.long().unflatten(dim, (-1, 8)).unbind(dim + 1)
    return sum(part << 4 * index for index, part in enumerate(parts)).int().contiguous()


def _quantized(weight, method):
    levels = weight.T * 64 + 8
    rows, columns = levels.shape
    groups = rows // GROUP
    if method == "gptq":
        return {
            "qweight": _packed(levels, 0),
            "qzeros": _packed(torch.full((groups, columns), 7), 1),
            "scales": torch.full((groups, columns), 1 / 64).half(),
        }
    order = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    return {
        "q_weight": _packed(levels[order], 0),
        "q_invperm": order.argsort().int(),
        "q_scale": _packed(torch.full((groups, columns), 15), 1),
        "q_scale_max": torch.full((groups,), 1 / 64).half(),
        "q_groups": torch.tensor([[4, group * GROUP // 8] for group in range(groups)]).flatten().short(),
    }


def write(folder, method=None, **config):
    folder.mkdir()
    tensors = {}
    for name, weight in WEIGHTS.items():
        parts = _quantized(weight, method) if method and name.endswith("proj") else {"weight": weight.half()}
        tensors |= {f"{name}.{part}": tensor for part, tensor in parts.items()}
    save_file(tensors, folder / "model.safetensors")
    if method:
        config["quantization_config"] = {"quant_method": method, "bits": 4}
    (folder / "config.json").write_text(json.dumps(CONFIG | config))

    byte_level = tokenizers.pre_tokenizers.ByteLevel
    vocabulary = {character: id for id, character in enumerate(sorted(byte_level.alphabet()))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = byte_level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def logprobs(tokens, theta=10000.0, stretch=1):
    """After each token, in float32 and with no cache."""
    angles = torch.arange(len(tokens))[:, None] / stretch / theta ** (torch.arange(0, SIZE, 2) / SIZE)

    def norm(x, name):
        return torch.nn.functional.rms_norm(x, (WIDTH,), WEIGHTS[name], 1e-5)

    def turn(x):
        turned = torch.complex(*x.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
        return torch.cat((turned.real, turned.imag), -1)

    x = WEIGHTS["model.embed_tokens"][tokens]
    for layer in range(LAYERS):
        q, k, v, o, gate, up, down = (WEIGHTS[f"model.layers.{layer}.{name}"].T for name in _SHAPES)
        y = norm(x, f"model.layers.{layer}.input_layernorm")
        q, k, v = ((y @ weight).unflatten(-1, (-1, SIZE)).transpose(0, 1)[None] for weight in (q, k, v))
        y = torch.nn.functional.scaled_dot_product_attention(
            turn(q), turn(k), v, is_causal=True, enable_gqa=True
        )
        x = x + y[0].transpose(0, 1).flatten(1) @ o
        y = norm(x, f"model.layers.{layer}.post_attention_layernorm")
        x = x + (torch.nn.functional.silu(y @ gate) * (y @ up)) @ down
    return (norm(x, "model.norm") @ WEIGHTS["lm_head"].T).log_softmax(-1)
