"""Dask arrays and joblib's Dask backend, on a local cluster of worker processes."""

import os
import tracemalloc
import uuid

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream, wait
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skkernel import (
    CalibratedSVC,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

X, y = make_classification(
    300, 4, n_informative=3, n_redundant=0, n_classes=3, n_clusters_per_class=1, random_state=0
)
X, y = X[y.argsort()], np.sort(y)
# Uneven partitions, of which two are empty and three hold one class.
CHUNKS = (0, 60, 1, 0, 190, 49)
MODELS = [KernelSVC, CalibratedSVC, KernelLogisticRegression, KernelSVR]
METHODS = ["predict", "decision_function", "predict_proba", "predict_log_proba"]


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def spread(values, chunks=CHUNKS):
    return da.from_array(values, chunks=(chunks, *values.shape[1:]))


def restricted(**parameters):
    return KernelLogisticRegression(n_components=20, tol=1e-5, **parameters)


def assert_same_model(fitted, *data):
    expected = clone(fitted).fit(*data)
    if fitted.kernel != "linear":
        assert_array_equal(fitted.support_, expected.support_)
    assert fitted.n_iter_ < 3 * expected.n_iter_
    assert_array_equal(fitted.classes_, expected.classes_)
    rows = data[0][:300]
    assert_allclose(fitted.predict_proba(rows), expected.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize(
    ("parameters", "labels", "weights"),
    [
        pytest.param({}, y, None, id="multiclass"),
        pytest.param({"gamma": "median"}, np.array([*"abb"])[y], None, id="strings"),
        pytest.param({"kernel": "linear", "fit_intercept": False}, y, None, id="linear"),
        pytest.param({"class_weight": "balanced"}, y, np.arange(300) % 3, id="weights"),
        pytest.param({}, y, 1.0 * (y > 0), id="weightless class and partitions"),
        pytest.param({"class_weight": {1: 0}}, y, None, id="zero class weight"),
    ],
)
def test_fit_on_partitions_is_the_fit_in_memory(parameters, labels, weights):
    fitted = restricted(**parameters).fit(spread(X), spread(labels), weights)
    assert_same_model(fitted, X, labels, weights)


def test_fit_on_blocks_that_do_not_line_up_and_have_unknown_sizes():
    keep = X[:, 0] > -1
    rows = da.from_array(X, chunks=(150, 3))[spread(keep, (150, 150))]
    labels = spread(y, (10, 290))[spread(keep, (10, 290))]
    assert_same_model(restricted().fit(rows, labels), X[keep], y[keep])


def test_fit_and_predict_on_sparse_partitions():
    rows = spread(X, (100, 200)).map_blocks(sparse.csr_matrix)
    fitted = restricted().fit(rows, y)
    assert_same_model(fitted, sparse.csr_matrix(X), y)
    assert_allclose(fitted.predict_proba(rows).compute(), fitted.predict_proba(X))


def test_fit_and_predict_on_a_frame():
    table = pd.DataFrame(X, columns=[*"abcd"])
    frame = dd.from_pandas(table, npartitions=2)
    fitted = restricted().fit(frame, dd.from_pandas(pd.Series(y), npartitions=2))
    assert_same_model(fitted, table, y)
    assert_array_equal(fitted.predict(frame).compute(), fitted.predict(table))
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[[*"dcba"]])


def test_partitions_stay_on_the_workers():
    rows = da.random.default_rng(0).random((400_000, 20), chunks=(100_000, 20)).persist()
    labels = rows[:, 0] + rows[:, 1] / 2 > 0.75
    model = KernelLogisticRegression(n_components=10, C=0.01)
    model.fit(X, y)  # so that imports are not traced
    wait(rows)
    tracemalloc.start()
    try:
        model.fit(rows, labels)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert_same_model(model, rows.compute(), labels.compute())


def end_worker_on_third_visit(block, folder, block_id=None):
    if block_id[0] == 0:
        (folder / uuid.uuid4().hex).touch()
        if len(os.listdir(folder)) == 3:
            os._exit(1)
    return block


def test_a_worker_that_ends_mid_fit_does_not_change_the_answer(client, tmp_path):
    before = set(client.run(os.getpid).values())
    rows = spread(X, (100, 100, 100)).persist()
    rows = rows.map_blocks(end_worker_on_third_visit, tmp_path, meta=X[:0])
    assert_same_model(restricted().fit(rows, y), X, y)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


@pytest.mark.parametrize(
    ("rows", "labels", "weights", "message"),
    [
        (np.where(X > 3, np.nan, X), y, None, "NaN"),
        (X, y[:-1], None, "300 rows"),
        (X, 0 * y, None, "2 classes"),
        (X, X[:, 0], None, "continuous"),
        (X, y, y - 1, "Negative"),
    ],
    ids=["nan", "lengths", "one class", "continuous", "negative weights"],
)
def test_bad_partitions_are_refused_by_name(rows, labels, weights, message):
    with pytest.raises(ValueError, match=message):
        restricted().fit(spread(rows), labels, weights)


@pytest.mark.parametrize("labels", [y, y == 1], ids=["multiclass", "binary"])
@pytest.mark.parametrize("model", MODELS)
def test_every_method_predicts_by_partition(model, labels):
    model = model().fit(X, labels)
    for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        lazy, expected = method(spread(X)), method(X)
        assert lazy.chunks[0] == CHUNKS
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_allclose(lazy.compute(), expected, atol=1e-10)


@pytest.mark.parametrize("model", MODELS)
def test_prediction_is_lazy_and_outlives_a_refit(model):
    model = model().fit(X, y)
    expected = model.predict(X)
    huge = da.ones((10**12, 4), chunks=(10**9, 4))
    lazy = model.predict(da.concatenate([spread(X), huge]))
    model.fit(X, y[::-1])
    assert_allclose(lazy[:300].compute(), expected)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(huge[:, :3])


@pytest.mark.parametrize("model", MODELS)
def test_an_exact_fit_gathers_a_small_array_and_refuses_a_huge_one(model):
    gathered = model().fit(spread(X), spread(y))
    assert_array_equal(gathered.predict(X), model().fit(X, y).predict(X))
    huge = da.ones((10**12, 4), chunks=(10**9, 4))
    with pytest.raises(MemoryError, match=r"GB.*n_components"):
        model().fit(huge, huge[:, 0])


@pytest.mark.parametrize("verbose", [0, 1])
def test_search_spreads_over_the_cluster(verbose):
    search = KernelGridSearchCV(
        make_pipeline(StandardScaler(), KernelLogisticRegression()),
        {f"kernellogisticregression__{name}": [0.1, 1] for name in ("C", "gamma")},
        scoring="neg_log_loss",
        cv=3,
        verbose=verbose,
    )
    expected = clone(search).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config("dask"), get_task_stream() as stream:
        search.set_params(n_jobs=-1).fit(X, y)
    assert any("run" in str(task["key"]) for task in stream.data)
    assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_frames_with_nullable_labels_fit_and_score(model):
    table = pd.DataFrame(X, columns=[*"abcd"]).assign(y=pd.array(y, "Int64"))
    frame = dd.from_pandas(table, npartitions=2)
    rows, labels = frame[[*"abcd"]], frame["y"]
    fitted = (restricted() if model is KernelLogisticRegression else model()).fit(rows, labels)
    assert fitted.score(rows, labels) == clone(fitted).fit(X, y).score(X, y)


def test_groups_and_an_unknown_width():
    groups, rows = np.arange(300) % 7, spread(X, (100, 200))[:, da.ones(4, dtype=bool)]
    fitted = CalibratedSVC().fit(rows, y, groups=spread(groups))
    expected = CalibratedSVC().fit(X, y, groups=groups).predict_proba(X)
    assert_allclose(fitted.predict_proba(rows).compute(), expected)
    assert_same_model(restricted().fit(rows, y), X, y)


def test_sparse_blocks_are_counted_as_sparse():
    def widened(block):
        return sparse.csr_array(
            (block.ravel(), np.tile(range(4), len(block)), range(0, block.size + 1, 4)),
            (len(block), 10**9),
        )

    rows = spread(X, (100, 200)).map_blocks(
        widened, chunks=((100, 200), 10**9), meta=sparse.csr_array((0, 0))
    )
    assert KernelSVC(gamma=0.2).fit(rows, y).score(widened(X), y) == KernelSVC(gamma=0.2).fit(
        X, y
    ).score(X, y)
