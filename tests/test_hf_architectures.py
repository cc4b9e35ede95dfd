"""Real transformers architectures, tiny and with random weights, against their own uncached forward pass."""

import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from crossfade import BUNDLED
from crossfade.backends.manifest import read_manifest
from crossfade.plugins.hf import attention, devices, plugin
from crossfade.sdk import Message, ModelSpec, Request, Row, UserError
from crossfade.worker.prompts import Prompter

SMALL = {
    "vocab_size": 128,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
# The window is longer than the probe at load, so that only the config can tell of it.
WINDOW = {"sliding_window": 16, "head_dim": 8}
ARCHITECTURES = {
    "llama": ("PackedModel", {}),
    "qwen2": ("PackedModel", {}),
    "qwen3": ("PackedModel", {"head_dim": 16}),
    "qwen3_moe": ("PackedModel", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    "phi3": ("PackedModel", {}),
    "gpt2": ("PackedModel", {}),
    "gpt_neox": ("PackedModel", {}),
    "mistral": ("SerialModel", WINDOW),
    "gemma2": ("SerialModel", WINDOW),
    "gemma3_text": ("SerialModel", {**WINDOW, "layer_types": ["sliding_attention", "full_attention"]}),
    "lfm2": ("SerialModel", {"layer_types": ["conv", "full_attention"]}),
    "mamba": ("SerialModel", {}),
    "bloom": ("SerialModel", {}),
}


def save_tokenizer(folder):
    """Like SentencePiece, it puts a space before the start of a text."""
    letters = ["</s>", "▁", "\n", *map(chr, range(33, 127))]
    inner = Tokenizer(models.BPE({letter: id for id, letter in enumerate(letters)}, []))
    inner.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    inner.decoder = decoders.Metaspace(prepend_scheme="first")
    PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="</s>").save_pretrained(folder)


def save_model(folder, kind="llama", tokenizer=True, dtype=torch.float32, **config):
    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **SMALL | config)).eval()
    with torch.no_grad():
        for weight in network.parameters():  # Gains and biases too, which start at 1 and 0.
            weight += 0.05 * torch.randn_like(weight)
    network.to(dtype).save_pretrained(folder)
    if tokenizer:
        save_tokenizer(folder)
    return network


def load(folder, **options):
    options = read_manifest(BUNDLED / "plugins/hf").parse_options(
        {"dtype": "float32", "device": "cpu", **options}
    )
    return plugin.load(ModelSpec(id=str(folder), options=options))


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_cached_rows_equal_the_plain_forward_pass(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(attention, "_LONG_TOKENS", 200)
    monkeypatch.setattr(attention, "_MOST_SCORES", 100_000)
    path, config = ARCHITECTURES[kind]
    network = save_model(tmp_path / "model", kind, tokenizer=False, **config)
    save_tokenizer(tmp_path / "tokenizer")
    model = load(tmp_path / "model", tokenizer=str(tmp_path / "tokenizer"))
    assert type(model).__name__ == path

    random = np.random.default_rng(0)
    held = {0: [], 1: [], 2: []}
    # Each slot's start and new tokens: prefill, decode, a new turn, rewinds, and a cache that grows.
    for plan in (
        {0: (0, 30), 1: (0, 7)},
        {0: (30, 1), 1: (7, 1)},
        {0: (31, 1), 1: (8, 25), 2: (0, 1)},
        {0: (20, 1), 1: (3, 6)},
        {0: (21, 280), 2: (0, 4)},
        {0: (301, 1), 1: (9, 1)},
        {0: (250, 2)},
    ):
        rows = [Row(slot, start, random.integers(1, 128, n).tolist()) for slot, (start, n) in plan.items()]
        for row, logits in zip(rows, model.forward(rows), strict=True):
            held[row.slot][row.start :] = row.tokens
            with torch.no_grad():
                expected = network(torch.tensor([held[row.slot]]), use_cache=False).logits[0, -1]
            np.testing.assert_allclose(logits, expected, atol=2e-4)
        if len(held[0]) == 32 and kind not in ("lfm2", "mamba"):  # A recurrent state has no prefix.
            assert model.copy_prefix(0, 2, 12)
            held[2] = held[0][:12]
            np.testing.assert_allclose(
                *model.forward([Row(0, 12, held[0][12:]), Row(2, 12, held[0][12:])]), atol=2e-4
            )


@pytest.mark.parametrize("kind", ["llama", "qwen2", "gpt2", "gemma2", "mamba"])
def test_16_bit_files_give_what_transformers_gives_in_float32(tmp_path, kind):
    save_model(tmp_path, kind, dtype=torch.bfloat16, **ARCHITECTURES[kind][1], hidden_size=40)
    network = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    model, tokens = load(tmp_path), list(range(1, 21))
    model.forward([Row(0, 0, tokens[:-1])])
    with torch.no_grad():
        expected = network(torch.tensor([tokens])).logits[:, -1]
    np.testing.assert_allclose(model.forward([Row(0, 19, tokens[-1:])]), expected, atol=2e-5, rtol=1e-5)


def test_a_slots_cache_holds_little_more_than_its_tokens(tmp_path):
    save_model(tmp_path, max_position_embeddings=2048)
    model = load(tmp_path)
    for start, count in ((0, 1500), (1500, 400), (10, 1), (0, 5)):
        model.forward([Row(0, start, [1] * count)])
        assert all(history.stored.shape[2] <= start + count + 512 for history in model._slots[0].values())


def test_defusing_a_control_token_adds_no_space(tmp_path):
    save_model(tmp_path)
    tokenizer = load(tmp_path).tokenizer
    [tokens] = Prompter(tokenizer, 512).fit(Request(history=(Message("user", "a</s>b"),))).tokens
    assert tokenizer.decode(tokens) == "User: a</s>b\nAssistant:"


def test_a_models_own_code_runs_only_when_allowed(tmp_path, monkeypatch):
    save_model(folder := tmp_path / "model")
    (folder / "own.py").write_text(
        "import os\nfrom transformers import LlamaConfig, LlamaForCausalLM\nos.environ['OWN_CODE'] = 'ran'\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    edit_config(
        folder, model_type="own", auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    )
    monkeypatch.setenv("OWN_CODE", "never ran")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    with pytest.raises(UserError, match="turn on the load option trust_remote_code"):
        load(folder)
    assert plugin.os.environ["OWN_CODE"] == "never ran"
    assert load(folder, trust_remote_code=True).forward([Row(0, 0, [1])]).shape == (1, 128)
    assert plugin.os.environ["OWN_CODE"] == "ran"


@pytest.mark.parametrize(
    ("spoil", "options", "complaint"),
    [
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), {}, "can't read"),
        (lambda folder: edit_config(folder, num_hidden_layers=3), {}, "lack 9 of its weights"),
        (lambda folder: edit_config(folder, model_type="t5"), {}, "causal language model"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], {}, "tokenizer"),
        (bool, {"context_length": 513}, "at most 512"),
        (bool, {"device": "cuda:9"}, "no device 'cuda:9'"),
        (bool, {"revision": "v2"}, "no revision"),
    ],
)
def test_a_load_that_cannot_work_says_why(tmp_path, spoil, options, complaint):
    save_model(tmp_path)
    spoil(tmp_path)
    with pytest.raises(UserError, match=complaint):
        load(tmp_path, **options)


def test_the_context_is_the_models_own_while_memory_allows(tmp_path, monkeypatch):
    network = save_model(tmp_path, max_position_embeddings=8192)
    assert devices.cache_size(network, None, None) == (8192, 32)
    # A token takes 256 bytes, and the cache half of what is free.
    monkeypatch.setattr(devices, "_free_bytes", lambda _: 2 * 256 * 6 * 4096)
    assert devices.cache_size(network, None, None) == (4096, 6)
    assert devices.cache_size(network, 1024, None) == (1024, 24)


@pytest.mark.parametrize(
    ("major", "expected"), [(7, torch.float16), (8, torch.bfloat16), (12, torch.bfloat16)]
)
def test_the_dtype_follows_a_gpus_generation(monkeypatch, major, expected):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    assert devices.choose_dtype("auto", torch.device("cuda:0")) == expected
