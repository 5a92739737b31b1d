"""Copies and stored models: plain, small, versioned, and readable in later releases."""

import copy
import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import rbf_kernel

import skkernel
from skkernel import (
    CalibratedSVC,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

X, y = make_blobs(300, 3, cluster_std=3, random_state=0)
MODELS = [KernelSVC, CalibratedSVC, KernelLogisticRegression, KernelSVR]
FORMS = {
    "rbf": ({"warm_start": True}, X),
    "sparse": ({}, sparse.csr_array(X)),
    "linear": ({"kernel": "linear"}, X),
    "sparse linear": ({"kernel": "linear"}, sparse.csr_array(X)),
    "restricted": ({"n_components": 8}, X),
    "precomputed": ({"kernel": "precomputed"}, rbf_kernel(X)),
}
STORED = sorted(Path(__file__).parents[1].glob("stored/format-*/*.pkl"))


@pytest.fixture(
    scope="module",
    params=[(model, form) for model in MODELS for form in FORMS],
    ids=lambda case: f"{case[0].__name__}-{case[1]}",
)
def fitted(request):
    """A model that has fitted and predicted, and so holds any caches; and its rows."""
    model, form = request.param
    parameters, rows = FORMS[form]
    model = model(**parameters).fit(rows, y)
    model.predict(rows)
    return model, rows


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def names_in(stored):
    """The classes and functions that loading a pickle imports."""
    names = set()

    class Listener(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listener(io.BytesIO(stored)).load()
    return names


def test_copies_predict_identically(fitted, tmp_path):
    model, rows = fitted
    joblib.dump(model, tmp_path / "model")
    for duplicate in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "model"),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        copy.deepcopy(model),
        clone(model).fit(rows, y),
    ):
        assert duplicate.get_params() == model.get_params()
        assert_array_equal(scores(duplicate, rows), scores(model, rows))


def test_a_pickle_names_only_public_classes_and_plain_data(fitted):
    public = {f"skkernel.{name}" for name in skkernel.__all__}
    others = names_in(pickle.dumps(fitted[0])) - public
    assert {name for name in others if not name.startswith(("numpy", "scipy.sp"))} == set()


def test_a_pickle_holds_little_but_the_rows_that_carry_a_coefficient(fitted):
    model = fitted[0]
    n_rows = len(getattr(getattr(model, "svc_", model), "support_", ()))
    # For each row: three features, three coefficients and their indices.
    assert len(pickle.dumps(model)) < 3000 + 80 * n_rows


def test_a_pickled_search_names_no_private_part_of_this_package():
    search = KernelGridSearchCV(KernelSVC(), {"C": [1, 10]}, cv=2).fit(X, y)
    ours = {name for name in names_in(pickle.dumps(search)) if "skkernel" in name}
    assert ours == {"skkernel.KernelGridSearchCV", "skkernel.KernelSVC"}


@pytest.mark.parametrize(
    "estimator", [*(model() for model in MODELS), KernelGridSearchCV(KernelSVC(), {})], ids=repr
)
def test_a_newer_format_is_refused(estimator):
    state = estimator.fit(X, y).__getstate__()
    state["_format_version"] += 1
    with pytest.raises(ValueError, match="Upgrade skkernel"):
        object.__new__(type(estimator)).__setstate__(state)


def test_every_estimator_has_a_stored_model():
    assert {path.stem.split("-")[0] for path in STORED} == set(skkernel.__all__)


@pytest.mark.parametrize("path", STORED, ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_a_stored_model_still_predicts_what_it_did(path):
    model = pickle.loads(path.read_bytes())
    expected = json.loads(path.with_suffix(".json").read_text())
    rows = np.array(expected.pop("X"))
    for method, values in expected.items():
        assert_allclose(getattr(model, method)(rows), values, atol=1e-9)


def test_loading_and_predicting_imports_neither_cvxopt_nor_numba():
    script = """
import pathlib, pickle, sys
for path in sys.argv[1:]:
    pickle.loads(pathlib.Path(path).read_bytes()).predict([[5.0, 3, 4, 1]] * 100)
print(*sorted({"cvxopt", "dask", "llvmlite", "numba", "skkernel"} & set(sys.modules)))
"""
    imported = subprocess.check_output([sys.executable, "-c", script, *STORED], text=True)
    assert imported.split() == ["skkernel"]


def test_a_format_1_model_keeps_giving_its_callable_sparse_matrices():
    kinds = set()

    def kernel(A, B):
        kinds.update([type(A), type(B)])
        return (A * B.T).toarray()

    model = KernelSVC(kernel=kernel).fit(sparse.csr_matrix(X), y)
    state, loaded = model.__getstate__() | {"_format_version": 1}, object.__new__(KernelSVC)
    state["_kernel"] = {
        name: state["_kernel"][name] for name in ("kernel", "gamma", "degree", "coef0")
    }
    loaded.__setstate__(state)
    assert_array_equal(loaded.predict(sparse.csr_array(X)), model.predict(X))
    assert kinds == {sparse.csr_matrix}
