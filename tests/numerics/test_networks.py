from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.nn.functional import binary_cross_entropy_with_logits

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics.batching import Records
from ohdsi_rarefeat.numerics.code_layer import CodeLayer
from ohdsi_rarefeat.numerics.networks import HIDDEN, Layers, array, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam

PREVALENCE = np.geomspace(0.3, 2e-5, 901)


def layer_and_batch(weights=None, sampled=False):
    rng = np.random.default_rng(0)
    layer = CodeLayer(PREVALENCE, np.ones(901) if weights is None else weights, sampled)
    layer.weight += tensor(rng.normal(0, 0.1, (901, HIDDEN)))
    return layer, rng.normal(size=(64, HIDDEN)), rng.random((64, 901)) < PREVALENCE


def gradients(layer, hidden, present):
    hidden = tensor(hidden).requires_grad_()
    layer.backward(hidden, Records(presence(present), np.arange(0)).take(np.arange(len(present))))
    return [array(value.grad) for value in (hidden, layer.weight, layer.bias)]


def test_the_exact_gradient_equals_autograd():
    weights = np.random.default_rng(1).random(901)
    layer, hidden, present = layer_and_batch(weights)
    values = [value.clone().requires_grad_() for value in (tensor(hidden), layer.weight, layer.bias)]
    logits = values[0] @ values[1].T + values[2]
    (binary_cross_entropy_with_logits(logits, tensor(present), tensor(weights), reduction="sum") / 64).backward()
    for found, value in zip(gradients(layer, hidden, present), values, strict=True):
        np.testing.assert_allclose(found, array(value.grad), atol=1e-6)


@pytest.mark.parametrize("sampled", [False, True])
def test_depth_weights_scale_each_columns_gradient(sampled):
    weights = 1 / (1 + np.arange(901) % 5)
    plain, weighted = (gradients(*layer_and_batch(w, sampled)) for w in (None, weights))
    assert plain[2].all()
    np.testing.assert_allclose(weighted[1], plain[1] * weights[:, None], rtol=1e-5)
    np.testing.assert_allclose(weighted[2], plain[2] * weights, rtol=1e-5)


def test_the_sampled_gradient_averages_to_the_exact_one():
    layer, hidden, present = layer_and_batch(sampled=True)
    draws = []
    for shift in range(64):  # every row takes every place once
        to_hidden, *rest = gradients(layer, np.roll(hidden, shift, axis=0), np.roll(present, shift, axis=0))
        draws.append([np.roll(to_hidden, -shift, axis=0), *rest])
    for drawn, exact in zip(zip(*draws, strict=True), gradients(*layer_and_batch()), strict=True):
        assert not np.allclose(drawn[0], exact, atol=1e-6)
        np.testing.assert_allclose(np.mean(drawn, axis=0), exact, atol=1e-6)


def test_scores_equal_the_dense_ones():
    layer, hidden, _ = layer_and_batch()
    rng = np.random.default_rng(1)
    pattern, present = rng.integers(64, size=200), rng.random((200, 901)) < PREVALENCE
    logits = hidden[pattern] @ array(layer.weight).T + array(layer.bias)
    members = (pattern == np.arange(64)[:, None]).astype(np.float32)
    loss, errors = layer.score(tensor(hidden), members.sum(axis=1), sparse.csr_array(members @ present))
    assert loss == pytest.approx((np.logaddexp(0, logits) - present * logits).sum(), rel=1e-5)
    assert (errors == ((logits > 0) != present).sum(axis=0)).all()


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(1, 9), st.sampled_from([0, 0.3, 1]))
def test_a_batch_equals_the_dense_rows(seed, n_rows, width, density):
    rng = np.random.default_rng(seed)
    X, rows, inputs = rng.random((n_rows, width)) < density, rng.integers(n_rows, size=7), rng.permutation(width)[:3]
    batch = Records(presence(X), inputs).take(rows)
    assert (batch.inputs == X[rows][:, inputs]).all()
    for starts, found, dense in [(*batch[1:3], X[rows]), (*batch[3:], X[rows].T)]:
        assert [each.tolist() for each in np.split(found, starts[1:-1])] == [np.flatnonzero(d).tolist() for d in dense]


def test_adam_follows_its_definition():
    parameter, expected, mean, square = tensor(np.ones(3)), np.ones(3), 0, 0
    optimiser = Adam([parameter], 0.1, ridge=0.5)
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(5, 3)), 1):
        parameter.grad = tensor(gradient)
        optimiser.step()
        gradient = gradient + 0.5 * expected
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected = expected - 0.1 * mean / (1 - 0.9**step) / np.sqrt(square / (1 - 0.999**step))
    assert array(parameter) == pytest.approx(expected, abs=1e-5)


def test_dropout_silences_its_share_and_keeps_the_mean():
    layers, inputs = Layers([3, HIDDEN], np.random.default_rng(0)), tensor(np.ones((4000, 3)))
    dropped = array(layers(inputs, dropout=0.1))
    assert (dropped == 0).mean() == pytest.approx(0.1, abs=0.005)
    assert dropped.mean(axis=0) == pytest.approx(array(layers(inputs))[0], rel=0.03)


def test_overlapping_fits_leave_torch_as_they_found_it():
    before, barrier = torch.get_num_threads(), Barrier(3, timeout=60)

    def inside(_):
        with steady_torch():
            barrier.wait()
            return torch.get_num_threads()

    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(inside, range(3))) == [1, 1, 1]
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 3
        with steady_torch():
            pass
        assert torch.get_num_threads() == 3
        assert torch.tensor(1e-30) * 1e-10 > 0
    finally:
        torch.set_num_threads(before)
