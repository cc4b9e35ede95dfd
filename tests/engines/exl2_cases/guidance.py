import torch

from crossfade.sdk import Sampler, Sampling

from . import tiny
from .support import TOLERANCE, check, job, load_tiny, passes, plain_logprobs, run, steps, text

PAIR = [text(20), text(31)]


def ids(reply):
    return [token.id for token in reply]


def test_a_pair_is_one_job_with_one_pass_for_each_token(folder):
    engine = load_tiny(folder)
    shapes = passes(engine)
    for _ in zip(range(3), steps(engine, job(PAIR, [2, -1])), strict=False):
        [running] = engine.generator.active_jobs
        assert len(running.sequences) == 2
    assert shapes == [(1, 19), (1, 30), (2, 1), (2, 1), (2, 1)]


def test_a_pair_gives_the_tokens_of_the_librarys_own_cfg(folder):
    engine = load_tiny(folder)
    from exllamav2 import ExLlamaV2Tokenizer
    from exllamav2.generator import ExLlamaV2DynamicJob, ExLlamaV2Sampler

    engine.generator.tokenizer = ExLlamaV2Tokenizer(engine.generator.model.config)
    replies = set()
    for scale in (-1, 0.5, 2):
        engine.generator.reset_page_table()
        [reply] = run(engine, job(PAIR, [scale, 1 - scale], 12, guard=0))
        engine.generator.reset_page_table()
        settings = ExLlamaV2Sampler.Settings.greedy(cfg_scale=scale)
        native = ExLlamaV2DynamicJob([torch.tensor([prompt]) for prompt in PAIR], 12, gen_settings=settings)
        engine.generator.enqueue(native)
        while engine.generator.num_remaining_jobs():
            engine.generator.iterate()
        assert native.sequences[0].sequence_ids.torch()[0, -12:].tolist() == ids(reply)
        replies.add(tuple(ids(reply)))
    assert len(replies) == 3


def test_a_sweep_is_one_batch_and_reads_each_prompt_once(folder):
    engine = load_tiny(folder)
    shapes = passes(engine)
    check(engine, *(job(PAIR, [scale, 1 - scale]) for scale in (-1, 0.25, 0.5, 0.75, 2)))
    assert shapes == [(1, 19), (1, 30), *[(10, 1)] * 4]


def test_five_branches_run_in_lockstep_even_if_one_is_a_single_token(folder):
    engine = load_tiny(folder)
    shapes = passes(engine)
    check(engine, job([text(length) for length in (1, 2, 256, 257, 600)], [0.5, 0.5, 1, -0.5, -0.5]))
    assert shapes[-4:] == [(5, 1)] * 4


def test_the_guard_applies(folder):
    engine = load_tiny(folder)

    def least_plausible(guard):
        guided = job(PAIR, [8, -7], 12, guard=guard)
        [reply] = check(engine, guided)
        lead = plain_logprobs(guided, reply)[:, 0]
        return (lead[range(12), ids(reply)] - lead.amax(-1)).min().exp()

    assert least_plausible(0) < 0.4 < least_plausible(0.5)


def test_weights_may_change_in_mid_reply(folder):
    engine = load_tiny(folder)
    moved, reply = job(PAIR, [1, 0], 12), []
    for outputs in steps(engine, moved):
        reply += [token for _, token in outputs]
        if len(reply) == 6:
            moved.sampler.weights = (0, 1)
    scores = plain_logprobs(moved, reply)
    shortfall = scores.amax(-1) - scores[range(12), :, ids(reply)]
    assert shortfall[:6, 0].max() < TOLERANCE < shortfall[:6, 1].max()
    assert shortfall[6:, 1].max() < TOLERANCE < shortfall[6:, 0].max()


def test_only_the_shared_sampler_chooses_and_it_never_sees_padding(folder):
    """The library's defaults have a temperature, top-k, top-p and a repetition penalty."""
    sampled, seen = job(PAIR, [0.5, 0.5], 30, temperature=2, seed=7), []
    sample = sampled.sampler.sample
    sampled.sampler.sample = lambda logits: seen.append(logits.copy()) or sample(logits)
    [reply] = check(load_tiny(folder), sampled)
    again = Sampler([0.5, 0.5], Sampling(temperature=2, seed=7))
    assert [again.sample(logits) for logits in seen] == reply
    assert {logits.shape for logits in seen} == {(2, tiny.VOCABULARY)}


def test_eos_and_half_a_character_come_out_at_once(folder):
    engine = load_tiny(folder)
    assert engine.tokenizer.eos_token_ids == {tiny.EOS}
    for token in (tiny.EOS, engine.tokenizer.encode("語")[0]):
        forced = job([text(5)], logit_bias={token: 100})
        assert [[output.id for _, output in outputs] for outputs in steps(engine, forced)] == [[token]] * 4
