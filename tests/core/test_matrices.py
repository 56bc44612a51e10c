import numpy as np
import pytest
from scipy import sparse

from ohdsi_rarefeat.core import matrices


def random_counts(seed, n_rows, n_columns):
    return np.random.default_rng(seed).poisson(0.4, (n_rows, n_columns))


@pytest.mark.parametrize("seed", range(5))
def test_a_binary_product_marks_what_the_dense_product_has(seed):
    left = random_counts(seed, 20, 6)
    right = random_counts(seed + 100, 6, 9)
    product = matrices.binary_product(sparse.csr_array(left), sparse.csc_array(right))
    assert (product.format, product.dtype) == ("csr", np.float32)
    assert np.array_equal(product.toarray(), left @ right > 0)


@pytest.mark.parametrize("n_rows", [0, 1, 40])
def test_columns_are_counted_across_blocks(monkeypatch, n_rows):
    monkeypatch.setattr(matrices, "BLOCK_ENTRIES", 7)
    dense = random_counts(0, n_rows, 9)
    assert matrices.column_counts(sparse.csr_array(dense)).tolist() == (dense > 0).sum(axis=0).tolist()


@pytest.mark.parametrize(("n_rows", "sizes"), [(0, []), (3, [3]), (4, [4]), (9, [4, 4, 1])])
def test_row_blocks_hold_every_row_once(monkeypatch, n_rows, sizes):
    monkeypatch.setattr(matrices, "BLOCK_ROWS", 4)
    dense = random_counts(0, n_rows, 5)
    blocks = list(matrices.row_blocks(sparse.csr_array(dense)))
    assert [block.shape[0] for block in blocks] == sizes
    assert [row for block in blocks for row in block.toarray().tolist()] == dense.tolist()
