import json

import tokenizers
import torch

from . import tiny
from .support import TOLERANCE, check, error_of, job, load, load_tiny, refused, run, text


def pair():
    return job([text(40), text(300)], [2, -1])


def test_exl2_and_gptq_weights_give_the_scores_of_their_floats(folder):
    for method in ("exl2", "gptq"):
        engine = load(tiny.write(folder / f"[{method}] módel", method))
        assert engine.generator.model.modules[1].is_quant()
        check(engine, pair())


def test_quantized_caches_are_smaller_and_close(folder):
    model, sizes = tiny.write(folder / "model"), []
    for kind, tolerance in (("fp16", TOLERANCE), ("q8", 0.3), ("q6", 0.8), ("q4", 1.5)):
        engine = load(model, cache_type=kind)
        sizes.append(sum(tensor.nbytes for tensor in engine.generator.cache.all_tensors()))
        for _ in range(2):  # The second time, from the cache.
            assert (error := error_of(pair(), run(engine, pair())[0])) < tolerance, (kind, error)
    assert [round(size / sizes[0], 2) for size in sizes] == [1, 0.53, 0.41, 0.28]


def test_rope_settings_are_read_wherever_transformers_writes_them(folder):
    linear = {"rope_type": "linear", "factor": 4.0}
    for name, stretch, config in (
        ("4", 1, {"rope_theta": 50.0}),
        ("5", 1, {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
        ("4-scaled", 4, {"rope_theta": 50.0, "rope_scaling": linear | {"type": "linear"}}),
        ("5-scaled", 4, {"rope_parameters": linear | {"rope_theta": 50.0}}),
    ):
        [reply] = check(load(tiny.write(folder / name, **config)), pair(), theta=50.0, stretch=stretch)
        assert error_of(pair(), reply) > 10 * TOLERANCE


def test_the_context_need_not_be_whole_pages(folder):
    engine = load_tiny(folder, context_length=300, prefill_tokens=700)
    assert (engine.context_length, engine.generator.max_total_tokens) == (300, 1024)
    check(engine, job([text(296, 0), text(296, 1)]))


def test_a_long_context_is_cut_to_8192_unless_asked_for(folder):
    model = tiny.write(folder / "model", max_position_embeddings=131072)
    assert load(model).context_length == 8192
    assert load(model, context_length=9000).context_length == 9000


def test_bad_options_are_named(folder):
    model = tiny.write(folder / "model")
    for words, options in (
        ("reads at most 4,096", {"context_length": 4097}),
        ("cache_tokens must be at least", {"cache_tokens": 512}),
        ("such as 0,1", {"gpus": "cuda:0"}),
        ("different GPU numbers", {"gpus": "0,0"}),
        ("has no revision", {"revision": "4.0bpw"}),
    ):
        with refused(words):
            load(model, **options)


def test_bad_configs_are_named(folder):
    for words, config in (
        ("does not know SmolLM3ForCausalLM", {"architectures": ["SmolLM3ForCausalLM"]}),
        ("Could not find model.layers.2", {"num_hidden_layers": 3}),
        ("hidden_size", {"hidden_size": "wide"}),
        ("lacks 'factor'", {"rope_parameters": {"rope_type": "yarn"}}),
        ("kind of positions", {"rope_parameters": {"rope_type": "novel"}}),
    ):
        with refused(words):
            load(tiny.write(folder / str(len(list(folder.iterdir()))), **config))


def test_a_missing_or_broken_tokenizer_is_named(folder):
    path = tiny.write(folder / "model") / "tokenizer.json"
    path.write_text(path.read_text(encoding="utf-8")[:200], encoding="utf-8")
    with refused("can't be read as a tokenizer"):
        load(path.parent)
    path.unlink()
    with refused("has no tokenizer.json"):
        load(path.parent)


def test_the_tokenizer_follows_every_file_that_describes_it(folder):
    model = tiny.write(folder / "model")
    inner = tokenizers.Tokenizer.from_file(str(model / "tokenizer.json"))
    inner.enable_truncation(4)
    inner.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", None, [("<s>", tiny.BOS)])
    inner.save(str(model / "tokenizer.json"))
    settings = {
        "bos_token": {"content": "<s>"},
        "eos_token": "<|end|>",
        "added_tokens_decoder": {"258": {"content": "<|end|>", "special": True}},
        "chat_template": [{"name": "tools", "template": "A"}, {"name": "default", "template": "B"}],
    }
    (model / "tokenizer_config.json").write_text(json.dumps(settings))
    (model / "generation_config.json").write_text('{"eos_token_id": [5, 6]}')
    for path in model.glob("*.json"):  # As Notepad saves them.
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig")

    tokenizer = load(model).tokenizer
    assert tokenizer.eos_token_ids == {5, 6, tiny.EOS, 258}
    assert (tokenizer.start_token_ids, tokenizer.chat_template) == ([tiny.BOS], "B")
    assert tokenizer.special_tokens == {"<s>": tiny.BOS, "</s>": tiny.EOS, "<|end|>": 258}
    tokens = tokenizer.encode("語🙂<|end|>")
    assert (len(tokens), tokens[-1], tokenizer.decode(tokens)) == (8, 258, "語🙂")

    (model / "chat_template.jinja").write_text("C")
    (model / "tokenizer_config.json").write_text(json.dumps(settings | {"add_bos_token": False}))
    tokenizer = load(model).tokenizer
    assert (tokenizer.start_token_ids, tokenizer.chat_template) == ([], "C")


def test_the_library_is_left_its_one_cpu_thread(folder):
    """More would only slow the small tensors that it keeps on the CPU. No other backend shares its worker."""
    load_tiny(folder)
    assert torch.get_num_threads() == 1


def test_unpaged_attention_is_causal_without_flash_attn(folder):
    network = load_tiny(folder, attention="torch").generator.model
    logits = network.forward(torch.tensor([text(30)]))[0, :, : tiny.VOCABULARY].float().cpu()
    assert (logits.log_softmax(-1) - tiny.logprobs(text(30))).abs().max() < 2 * TOLERANCE
