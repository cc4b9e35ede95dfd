from collections import Counter

import numpy as np
import pytest

from crossfade.sdk import Sampler, Sampling, UserError


def draw(probabilities, count=1, weights=(1,), choice=0, **settings):
    sampler = Sampler(weights, Sampling(**{"seed": 0, **settings}), choice=choice)
    with np.errstate(divide="ignore"):
        logits = np.log(np.atleast_2d(probabilities))
    return [sampler.sample(logits).id for _ in range(count)]


@pytest.mark.parametrize("weights", [(1, 0), (0.3, 0.7), (3, -2), (-1, 2), (1.5, 1, -1.5)])
def test_greedy_follows_the_formula(weights):
    random = np.random.default_rng(0)
    for _ in range(50):
        logits = random.normal(size=(len(weights), 300)) * 3 + random.normal(size=(len(weights), 1)) * 20
        logprobs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        token = Sampler(weights, Sampling(temperature=0, guard=0)).sample(logits)
        assert token.id == (np.array(weights) @ logprobs).argmax()
        assert token.branch_logprobs == pytest.approx(logprobs[:, token.id], abs=1e-4)


def test_the_guard_excludes_what_the_heaviest_branch_finds_absurd():
    a, b = [0.6, 0.39, 0.01], [0.7, 0.3, 1e-9]
    assert draw([a, b], weights=(2, -1), temperature=0, guard=0) == [2]
    assert draw([a, b], weights=(2, -1), temperature=0) == [0]
    assert draw([b, a], weights=(-1, 2), temperature=0) == [0]
    assert draw([a, b], weights=(2, -1), temperature=0, guard=0.016) == [2]


def test_the_guard_leaves_a_blend_alone():
    assert draw([[0.99, 0.01], [1e-9, 1]], weights=(0.6, 0.4), temperature=0, guard=0.5) == [1]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.5, 0.3, 0.15, 0.05]),
        ({"temperature": 0.5}, [0.25, 0.09, 0.0225, 0.0025]),
        ({"temperature": 1e-30}, [1, 0, 0, 0]),
        ({"top_k": 2}, [0.5, 0.3, 0, 0]),
        ({"top_k": -1}, [0.5, 0.3, 0.15, 0.05]),
        ({"top_p": 0.85}, [0.5, 0.3, 0.15, 0]),
        ({"top_p": 0}, [1, 0, 0, 0]),
        ({"top_k": 2, "top_p": 0.6}, [1, 0, 0, 0]),
        ({"min_p": 0.2}, [0.5, 0.3, 0.15, 0]),
    ],
)
def test_samples_have_the_right_distribution(settings, expected):
    counts = Counter(draw([0.5, 0.3, 0.15, 0.05], 2000, **settings))
    assert set(counts) == set(np.flatnonzero(expected))
    assert [counts[i] / 2000 for i in range(4)] == pytest.approx(np.divide(expected, sum(expected)), abs=0.03)


def test_a_nucleus_can_be_wide():
    tokens = draw(np.linspace(1.01, 1, 2000), 300, top_p=0.5)
    assert 900 < max(tokens) < 1000


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0, 0, 0, 0, 0]),
        ({"presence_penalty": 1}, [0, 1, 2, 0, 0]),
        ({"frequency_penalty": 0.3}, [0, 0, 1, 0, 1]),
        ({"repetition_penalty": 2}, [0, 1, 0, 0, 0]),
    ],
)
def test_penalties_count_the_reply(settings, expected):
    assert draw([0.5, 0.3, 0.2], 5, temperature=0, **settings) == expected


def test_noise_depends_on_the_seed_the_choice_and_the_position_alone():
    flat = np.ones(50)
    tokens = draw(flat, 30)
    assert len(set(tokens)) > 10
    assert draw([flat, flat], 30, weights=(3, -2)) == tokens
    assert draw(flat, 30, seed=1) != tokens
    assert draw(flat, 30, choice=1) != tokens
    assert draw(flat, 30, seed=None) != draw(flat, 30, seed=None)
    # Taking other candidates away changes no token that is still allowed.
    narrowed = draw(np.arange(50) < 25, 30, top_k=25)
    assert all(after == before for before, after in zip(tokens, narrowed, strict=True) if before < 25)


def test_a_stored_seed_keeps_its_meaning():
    assert draw(np.ones(1000), 4, seed=2024) == [218, 611, 874, 845]


def test_a_token_that_no_branch_allows_is_never_chosen():
    assert set(draw([[0, 0.5, 0.5], [0, 0.9, 0.1]], 100, weights=(2, -1), guard=0)) == {1, 2}


def test_nan_is_an_error_and_not_token_zero():
    with pytest.raises(UserError, match="dtype"):
        draw([np.nan, 1])


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"temperature": "warm"},
        {"top_p": 1.5},
        {"top_k": 2.5},
        {"max_tokens": 0},
        {"max_tokens": True},
        {"repetition_penalty": 0},
        {"seed": 10**400},
        {"stop": [""]},
        {"stop": [1]},
        {"stop_token_ids": [-1]},
        {"ignore_eos": "no"},
    ],
)
def test_a_bad_setting_is_refused_by_name(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        Sampling(**settings)
