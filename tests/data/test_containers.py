"""The same values give the same model, whatever holds them."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_outputs, naive_kernel, outputs, problem_for
from scipy import sparse
from sklearn.base import clone


def pixels(model):
    """Small counts with many zeros and some empty rows, which any dtype can hold."""
    X, y = problem_for(model, 60, n_features=5)
    X = (100 * X).clip(0, 255).round()
    X[[0, 30, -1]] = 0
    return X, y


def with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_unsorted_duplicates(X):
    """Every entry, zeros included, stored as two halves with the columns reversed."""
    columns = np.tile(np.arange(X.shape[1])[::-1], 2)
    starts = len(columns) * np.arange(len(X) + 1)
    parts = X[:, columns].ravel() / 2, np.tile(columns, len(X)), starts
    return sparse.csr_matrix(parts, X.shape)


CONTAINERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "arrow": lambda X: pd.DataFrame(X).astype("float64[pyarrow]"),
    "polars": pl.DataFrame,
    "list": np.ndarray.tolist,
    "uint8": lambda X: X.astype(np.uint8),
    "float32": np.float32,
    "fortran": np.asfortranarray,
    "strided": lambda X: X[::-1].repeat(2, axis=1)[::-1, ::2],
    "sparse uint8": lambda X: sparse.csr_array(X.astype(np.uint8)),
    "sparse float32": lambda X: sparse.csr_array(np.float32(X)),
    "int64 indices": with_int64_indices,
    "unsorted duplicates": with_unsorted_duplicates,
} | {
    name: getattr(sparse, name)
    for layout in ("csr", "csc", "coo")
    for name in (f"{layout}_array", f"{layout}_matrix")
}


def stored(X):
    """The bytes of the values, and of a sparse matrix's own arrays."""
    if not sparse.issparse(X):
        return pickle.dumps(np.asarray(X, dtype=float))
    return [v.tobytes() for v in vars(X).values() if isinstance(v, np.ndarray)]


@pytest.mark.filterwarnings("ignore:X .*feature names")
@pytest.mark.parametrize("name", CONTAINERS)
def test_container_gives_the_result_of_the_array(model, name):
    X, y = pixels(model)
    held = CONTAINERS[name](X)
    before = stored(held)
    for kernel in ("rbf", "laplacian", "cosine", "poly", "linear"):
        model.set_params(kernel=kernel, tol=1e-7, C=1e-4 if kernel == "linear" else 1)
        reference = clone(model).fit(X, y)
        model.fit(held, y)
        assert_same_outputs(model, reference, held, X, atol=1e-5)
        assert_same_outputs(model, reference, X, atol=1e-5)
        assert_same_outputs(reference, reference, held, X, atol=1e-9)
    assert stored(held) == before


@pytest.mark.parametrize("kernel", ["rbf", "linear", "chi2", "cosine"])
def test_booleans(model, kernel):
    X, y = pixels(model)
    reference = clone(model.set_params(kernel=kernel)).fit(1.0 * (X > 0), y)
    assert_same_outputs(model.fit(X > 0, y), reference, X > 0, 1.0 * (X > 0))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "chi2", "cosine", "precomputed"])
def test_read_only_memory_maps(model, kernel, tmp_path):
    X, y = pixels(model)
    X = naive_kernel(X, X, gamma=1e-4) if kernel == "precomputed" else X / 100
    arrays, maps = [X, y, np.linspace(1, 2, len(y))], []
    for number, values in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", values)
        maps.append(np.load(tmp_path / f"{number}.npy", mmap_mode="r"))
    reference = clone(model.set_params(kernel=kernel)).fit(*arrays)
    assert_same_outputs(model.fit(*maps), reference, maps[0], X)


def test_frames_record_and_check_their_columns(model):
    X, y = problem_for(model)
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert_array_equal(model.fit(frame, y).feature_names_in_, list("abcd"))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("bacd")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian", "cosine", "poly"])
def test_a_million_columns_stay_sparse(model, kernel):
    X, y = problem_for(model, 150, n_features=10)
    X = X.clip(0)
    rows, columns = X.nonzero()
    wide = sparse.csr_array((X[rows, columns], (rows, columns * 10**5)), (150, 10**6))
    model.set_params(kernel=kernel, gamma=0.2, tol=1e-7)
    if hasattr(model, "cv"):
        model.set_params(cv="in_sample")
    expected = outputs(clone(model).fit(X, y), X)
    tracemalloc.start()
    try:
        got = outputs(model.fit(wide, y), wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(got, expected, atol=1e-5)
    assert peak < 150 * 10**6 * 8 / 10


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_new_rows_may_use_columns_that_training_did_not(model, kernel):
    new, y = problem_for(model)
    X = new * [1, 0, 0, 1]
    reference = clone(model.set_params(kernel=kernel, tol=1e-7)).fit(X, y)
    model.fit(sparse.csr_array(X), y)
    assert_same_outputs(model, reference, sparse.csr_array(new), new, atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_frequent_and_rare_columns_add_up(model, kernel):
    X, y = problem_for(model, 4000, n_features=60)
    X *= np.random.default_rng(0).random(X.shape) < np.geomspace(0.9, 0.005, 60)
    model.set_params(kernel=kernel, gamma=0.3, tol=1e-7)
    reference = clone(model).fit(X[:700], y[:700])
    model.fit(sparse.csr_array(X[:700]), y[:700])
    assert_same_outputs(model, reference, sparse.csr_array(X), X, atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
def test_a_row_alone_or_in_a_batch(model, kernel, n_classes):
    X, y = problem_for(model, 6000, n_classes)
    model.set_params(kernel=kernel).fit(X[:100], y[:100])
    X[101] = 1e9
    rows = [0, 100, 102, 3000, 5999]
    alone = np.concatenate([outputs(model, X[[row]]) for row in rows])
    assert_allclose(alone, outputs(model, X)[rows], atol=1e-10)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
def test_overwriting_the_data_leaves_the_model(model, kernel, container):
    X, y = problem_for(model)
    held = container(X)
    reference = clone(model.set_params(kernel=kernel)).fit(container(X), y.copy())
    model.fit(held, y)
    (held.data if sparse.issparse(held) else held)[:] = y[:] = 0
    assert_same_outputs(model, reference, X, atol=0)
    assert_array_equal(model.predict(X), reference.predict(X))
