import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from torch.nn.functional import binary_cross_entropy_with_logits, leaky_relu

from ohdsi_rarefeat.core.matrices import presence
from ohdsi_rarefeat.numerics.batching import Records
from ohdsi_rarefeat.numerics.case_control import strata_of
from ohdsi_rarefeat.numerics.classifier import Ensemble, Entries
from ohdsi_rarefeat.numerics.code_layer import CodeLayer
from ohdsi_rarefeat.numerics.concrete import softmax_gradient
from ohdsi_rarefeat.numerics.decoder import Decoder
from ohdsi_rarefeat.numerics.networks import HIDDEN, LEAK, Dropout, Layers, array, steady_torch, tensor
from ohdsi_rarefeat.numerics.optimisers import Adam, Soap
from ohdsi_rarefeat.numerics.rows import quick_exp
from ohdsi_rarefeat.numerics.sparse_autoencoder import SparseAutoencoder

N_ROWS = 64
PREVALENCE = np.geomspace(0.3, 2e-4, 201)
ANCHORS = np.array([3, 0, 40])


def layer_and_batch():
    rng = np.random.default_rng(0)
    present = rng.random((2000, len(PREVALENCE))) < PREVALENCE
    layer = CodeLayer(presence(present), 0.5 + rng.random(len(PREVALENCE)), ANCHORS)
    for weights in (layer.own, layer.shared):
        weights += tensor(rng.normal(0, 0.1, weights.shape))
    return layer, tensor(rng.normal(size=(N_ROWS, HIDDEN))), present[:N_ROWS]


def batch_of(present):
    return Records(presence(present), ANCHORS).take(np.arange(len(present)))


def gradients(layer, hidden, batch, rng=None):
    to_hidden = layer.backward(hidden, batch, rng)
    return [array(each) for each in (to_hidden, layer.own.grad, layer.shared.grad, layer.bias.grad)]


def assert_autograd_agrees(loss, values, found):
    """`loss` takes copies of `values`, and `found` are its gradients there."""
    copies = [value.clone().requires_grad_() for value in values]
    loss(*copies).backward()
    for gradient, copy in zip(found, copies, strict=True):
        assert copy.grad.any()
        np.testing.assert_allclose(gradient, copy.grad, atol=1e-5)


def test_the_exact_gradient_equals_autograd():
    layer, hidden, present = layer_and_batch()

    def loss(hidden, own, shared, bias):
        logits = hidden @ (own + shared[layer.slots]).T + bias
        return binary_cross_entropy_with_logits(logits, tensor(present), layer.loss_weights, reduction="sum") / N_ROWS

    found = gradients(layer, hidden, batch_of(present))
    assert_autograd_agrees(loss, (hidden, layer.own, layer.shared, layer.bias), found)


def test_the_sampled_gradient_averages_to_the_exact_one():
    layer, hidden, present = layer_and_batch()
    batch = batch_of(present)
    rng = np.random.default_rng(0)
    draws = [gradients(layer, hidden, batch, rng) for _ in range(900)]
    for drawn, exact in zip(zip(*draws, strict=True), gradients(layer, hidden, batch), strict=True):
        noise = np.linalg.norm(np.std(drawn, axis=0))
        assert 0 < noise < np.linalg.norm(exact)
        assert np.linalg.norm(np.mean(drawn, axis=0) - exact) < 1.5 * noise / len(draws) ** 0.5


def test_thousands_of_codes_find_their_ancestors_without_a_table_of_all_pairs():
    n_anchors = 400
    n_codes = 10_000
    ancestor = np.arange(n_codes) % n_anchors
    X = presence(sparse.hstack([sparse.eye_array(n_anchors, format="csr")[ancestor], sparse.eye_array(n_codes)]))
    tracemalloc.start()
    try:
        strata = strata_of(X, np.arange(n_anchors)[::-1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (strata.anchor == np.append(np.arange(n_anchors), ancestor)).all()
    assert (strata.near_stride < strata.far_stride).all()
    assert peak < 8 * n_anchors * n_codes


def test_the_quick_exponential_has_five_digits_and_stays_finite():
    x = np.linspace(-60, 60, 999, dtype=np.float32)
    np.testing.assert_allclose([quick_exp(each) for each in x], np.exp(x.astype(np.float64)), rtol=1e-5)
    assert 0 < quick_exp(np.float32(-np.inf)) < quick_exp(np.float32(np.inf)) < np.inf


def test_layers_with_dropout_get_autograds_gradients():
    rng = np.random.default_rng(0)
    layers = Layers([3, HIDDEN, HIDDEN], rng)
    inputs = tensor(rng.normal(size=(9, 3)))
    to_outputs = tensor(rng.normal(size=(9, HIDDEN)))
    dropout, twin = (Dropout(0.3, 9 * HIDDEN, np.random.default_rng(1)) for _ in range(2))

    def loss(first, second, first_bias, second_bias):
        hidden = leaky_relu(inputs @ first + first_bias, LEAK) * twin.mask(to_outputs.shape)
        return (leaky_relu(hidden @ second + second_bias, LEAK) * twin.mask(to_outputs.shape) * to_outputs).sum()

    layers(inputs, dropout)
    layers.backward(to_outputs)
    assert_autograd_agrees(loss, layers.parameters, [each.grad for each in layers.parameters])


def test_the_decoder_and_its_mixtures_get_autograds_gradients():
    layer, _, present = layer_and_batch()
    batch = batch_of(present)
    decoder = Decoder(2, layer, N_ROWS, 0.1, np.random.default_rng(0), plain=True)
    logits = tensor(np.random.default_rng(1).normal(size=(2, len(ANCHORS))))

    def loss(logits, first, second, first_bias, second_bias):
        hidden = leaky_relu(tensor(batch.inputs) @ logits.softmax(dim=1).T @ first + first_bias, LEAK)
        sums = leaky_relu(hidden @ second + second_bias, LEAK) @ layer.weight().T + layer.bias
        return binary_cross_entropy_with_logits(sums, tensor(present), layer.loss_weights, reduction="sum") / N_ROWS

    to_logits = softmax_gradient(decoder, logits.softmax(dim=1), batch)
    layers = decoder.hidden.parameters
    assert_autograd_agrees(loss, [logits, *layers], [to_logits, *(each.grad for each in layers)])


def test_the_sparse_autoencoder_gets_autograds_gradients():
    _, _, present = layer_and_batch()
    network = SparseAutoencoder(PREVALENCE, np.random.default_rng(0))
    network.bias += 0.1
    centred = tensor(present - PREVALENCE)

    def loss(encoder, hidden_bias, decoder, bias):
        errors = leaky_relu(centred @ encoder + hidden_bias, LEAK) @ decoder.T + bias - centred
        return errors.square().sum() / (2 * N_ROWS) + 0.1 * encoder.norm(dim=1).sum()

    network.backward(batch_of(present), alpha=0.1)
    values = [network.encoder, network.hidden_bias, network.decoder, network.bias]
    assert_autograd_agrees(loss, values, [each.grad for each in values])


def test_the_classifiers_get_autograds_gradients():
    rng = np.random.default_rng(0)
    networks = Ensemble(5, 3, 0.3, 0.1, rng)
    sums = tensor(rng.normal(size=(9, 3 * HIDDEN)))
    y = tensor(rng.random(9) < 0.5)
    trains_on = tensor(rng.random((3, 9)) < 0.8)

    def loss(sums, first_bias, second, second_bias, last, last_bias):
        hidden = (sums.view(9, 3, HIDDEN).transpose(0, 1) + first_bias).relu()
        log_odds = ((hidden @ second + second_bias).relu() @ last + last_bias)[:, :, 0]
        return binary_cross_entropy_with_logits(log_odds, y.expand(3, 9), trains_on, reduction="sum") / 9

    to_sums = networks.backward(sums, y, trains_on)
    dense = networks.optimiser.parameters
    assert_autograd_agrees(loss, [sums, *dense], [to_sums, *(each.grad for each in dense)])


def test_entries_transpose_as_scipy_does():
    X = sparse.random_array((12, 30), density=0.1, format="csr", dtype=np.float32, rng=0)
    used, by_column = Entries.of(X, slice(3, 9)).by_column()
    expected = X[3:9].toarray().T
    assert used.tolist() == np.flatnonzero(expected.any(axis=1)).tolist()
    found = sparse.csr_array((array(by_column.values), by_column.columns, by_column.starts), (len(used), 6))
    assert (found.toarray() == expected[used]).all()


def test_scores_equal_the_dense_ones():
    layer, hidden, _ = layer_and_batch()
    rng = np.random.default_rng(1)
    pattern = rng.integers(N_ROWS, size=200)
    present = rng.random((200, len(PREVALENCE))) < PREVALENCE
    logits = array(hidden @ layer.weight().T + layer.bias)[pattern]
    assert logits[:, -9:].max() < 0 < logits.max()  # blocks of codes are scored in one way for each
    members = (pattern == np.arange(N_ROWS)[:, None]).astype(np.float32)
    loss, errors = layer.score(hidden, members.sum(axis=1), sparse.csr_array(members @ present))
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


def test_a_step_in_some_rows_equals_adam_there_and_leaves_the_others():
    some, whole = tensor(np.ones((4, 9))), tensor(np.ones((2, 9)))
    in_rows, usual = Adam([some], 0.1, ridge=0.5), Adam([whole], 0.1, ridge=0.5)
    for gradient in tensor(np.random.default_rng(0).normal(size=(5, 2, 9))):
        in_rows.step_rows(torch.tensor([3, 1]), gradient)
        whole.grad = gradient
        usual.step()
    np.testing.assert_allclose(some[[3, 1]], whole, atol=1e-5)
    assert (some[[0, 2]] == 1).all()


def test_soap_fits_nearly_collinear_inputs_where_adam_stalls():
    rng = np.random.default_rng(0)
    inputs = tensor(rng.normal(size=(200, 1)) + 0.05 * rng.normal(size=(200, 8)))
    targets = inputs @ tensor(rng.normal(size=(8, 4))) + 1

    def final_loss(optimiser_of):
        weight = tensor(np.zeros((8, 4)))
        bias = tensor(np.zeros((1, 4)))
        optimiser = optimiser_of(weight, bias)
        for step in range(300):
            errors = (inputs @ weight + bias - targets) / len(inputs)
            weight.grad = inputs.T @ errors
            bias.grad = errors.sum(dim=0, keepdim=True)
            optimiser.step(1 - step / 300)
        return float((inputs @ weight + bias - targets).square().mean())

    assert final_loss(lambda *layer: Soap(*layer, 0.1)) < final_loss(lambda *layer: Adam(layer, 0.1)) / 5


def test_dropout_silences_its_share_and_keeps_the_mean():
    layers, inputs = Layers([3, HIDDEN], np.random.default_rng(0)), tensor(np.ones((4000, 3)))
    dropped = array(layers(inputs, Dropout(0.1, 4000 * HIDDEN, np.random.default_rng(0))))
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
