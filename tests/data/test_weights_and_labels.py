"""Sample and class weights, kinds of labels, and data that must be refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, assert_same_outputs, dense, make_problem, outputs, problem_for
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError

from skkernel import KernelLogisticRegression, KernelSVC
from skkernel._data.training_set import TrainingSet


def with_class_weight(model, value):
    names = {"class_weight", "svc_class_weight"} & model.get_params().keys()
    return model.set_params(**dict.fromkeys(names, value))


@pytest.mark.parametrize("n_components", [None, 15])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_integer_weights_are_repeated_rows(model_and_solver, class_weight, n_components):
    model = with_class_weight(model_and_solver, class_weight)
    X, y = problem_for(model.set_params(n_components=n_components), 60)
    counts = np.arange(60) % 3 + 2 * (X[:, 0] > 1)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_outputs(model.fit(X, y, counts), repeated, X)
    assert model.gamma_ == pytest.approx(1 / (4 * X.repeat(counts, axis=0).var()))


@pytest.mark.parametrize("kind", [KernelSVC, KernelLogisticRegression])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.0, 2: 0.5}])
def test_class_weights_multiply_sample_weights(kind, class_weight):
    X, y = make_problem(n_classes=3)
    weights = np.exp(X[:, 0])
    factors = weights.sum() / (3 * np.bincount(y, weights))
    factors = factors if class_weight == "balanced" else np.array([4, 1, 0.5])
    model = kind(gamma=0.3, tol=1e-8, class_weight=class_weight).fit(X, y, weights)
    reference = kind(gamma=0.3, tol=1e-8).fit(X, y, weights * factors[y])
    assert_same_outputs(model, reference, X)


def test_each_copy_of_a_row_keeps_its_own_bound(model_and_solver):
    X, y = problem_for(model_and_solver, 30)
    X, y, weights = np.tile(X, (3, 1)), np.tile(y, 3), np.linspace(0.1, 1, 90)
    assert_optimal(model_and_solver.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_support_indexes_the_original_rows(model_and_solver, container):
    model = model_and_solver
    X, y = problem_for(model)
    kept = np.arange(len(y)) % 3 > 0
    reference = clone(model).fit(container(X[kept]), y[kept])
    assert_same_outputs(model.fit(container(X), y, 1.0 * kept), reference, X)
    model, reference = (getattr(fit, "svc_", fit) for fit in (model, reference))
    assert_array_equal(model.support_, np.flatnonzero(kept)[reference.support_])
    assert_array_equal(dense(model.support_vectors_), X[model.support_])


@pytest.mark.parametrize("parameters", [{}, {"kernel": "linear"}, {"n_components": 12}], ids=str)
@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize(("n_classes", "absent"), [(3, 0), (3, 2), (4, 1)])
def test_class_without_weight(classifier, n_classes, absent, by_class, parameters):
    X, y = make_problem(n_classes=n_classes)
    classifier.set_params(gamma=0.3, tol=1e-8, **parameters)
    reference = clone(classifier).fit(X[y != absent], y[y != absent])
    if by_class:
        with_class_weight(classifier, {absent: 0}).fit(X, y)
    else:
        classifier.fit(X, y, 1.0 * (y != absent))
    X = np.vstack([X, 100 * X])
    scores = classifier.decision_function(X)
    assert_array_equal(classifier.classes_, range(n_classes))
    assert np.isfinite(scores).all()
    assert (scores[:, absent] < np.delete(scores, absent, axis=1).min(axis=1)).all()
    assert absent not in classifier.predict(X)
    assert_array_equal(classifier.predict(X[:90]), reference.predict(X[:90]))
    if hasattr(classifier, "predict_proba"):
        p = classifier.predict_proba(X)
        assert not p[:, absent].any()
        assert_allclose(np.delete(p, absent, axis=1), outputs(reference, X), atol=1e-4)


@pytest.mark.parametrize("n_rare", [1, 2])
def test_rare_class(classifier, n_rare):
    X, _ = make_problem(1000, n_features=2)
    y = np.arange(1000) < n_rare
    assert_optimal(classifier.fit(X, y), X, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array(["no", "yes"], dtype=object),
        np.array([False, True]),
        np.array([-7, 3], dtype=np.int8),
        np.array([1.0, 2.0]),
        pd.Series(["no", "yes"]),
        pd.Series(pd.Categorical(["no", "yes"], categories=["yes", "maybe", "no"])),
        pd.Series(pd.Categorical([10, 20])),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_are_returned_in_kind(classifier, labels):
    X, y = make_problem()
    expected = np.asarray(labels)[clone(classifier).fit(X, y).predict(X)]
    assert_array_equal(classifier.fit(X, labels.take(y)).predict(X), expected, strict=True)


@pytest.mark.parametrize(
    "labels", [np.array([0.5, 1.0]), np.array([1, 2], object), np.array([1, "two"], object)]
)
def test_targets_that_are_no_labels_are_refused(classifier, labels):
    X, y = make_problem()
    with pytest.raises(ValueError, match="Unknown label type"):
        classifier.fit(X, labels[np.sort(y)])


@pytest.mark.parametrize("n_classes", [2, 300])
def test_distinct_rows_are_grouped_by_class_and_named_by_their_first_copy(n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (5000, 2)) * 1.0, rng.integers(0, n_classes, 5000)
    data = TrainingSet.merge(X, y, np.ones(len(y)), by_class=True)
    _, firsts, counts = np.unique(np.c_[X, y], axis=0, return_index=True, return_counts=True)
    assert dict(zip(data.firsts, data.weights, strict=True)) == dict(
        zip(firsts, counts, strict=True)
    )
    assert_array_equal(np.lexsort((data.feature_ids, data.targets)), np.arange(len(data)))


@pytest.mark.parametrize("column", [np.vstack, pd.DataFrame])
def test_target_as_one_column(model, column):
    X, y = problem_for(model)
    reference = clone(model).fit(X, y)
    with pytest.warns(DataConversionWarning):
        model.fit(X, column(y))
    assert_array_equal(model.predict(X), reference.predict(X), strict=True)


@pytest.mark.parametrize("cause", ["labels", "sample weights", "class weights"])
def test_one_class_is_refused(classifier, cause):
    X, y = make_problem()
    with_class_weight(classifier, {0: 0} if cause == "class weights" else None)
    with pytest.raises(ValueError, match="1 class"):
        classifier.fit(X, y * (cause != "labels"), y + (cause != "sample weights"))


def spoiled(values, value):
    values = values.astype(float)
    values.flat[5] = value
    return values


BAD_DATA = [
    ("X", lambda X: spoiled(X, np.nan), "X contains NaN"),
    ("X", lambda X: spoiled(X, np.inf), "X contains inf"),
    ("X", lambda X: sparse.csr_array(spoiled(X, np.nan)), "X contains NaN"),
    ("X", lambda X: X[:, 0], "2D array"),
    ("X", lambda X: X[:, :, None], "dim 3"),
    ("X", lambda X: X[:, :0], "0 feature"),
    ("X", lambda X: X[:0], "0 sample"),
    ("y", lambda y: spoiled(y, np.nan), "contains NaN"),
    ("y", lambda y: spoiled(y, np.inf), "contains inf"),
    ("y", lambda y: y[1:], "inconsistent numbers"),
    ("y", lambda y: np.column_stack([y, y]), "1d array"),
    ("sample_weight", lambda w: spoiled(w, -1), "Negative.*sample_weight"),
    ("sample_weight", lambda w: spoiled(w, np.nan), "sample_weight contains NaN"),
    ("sample_weight", lambda w: spoiled(w, np.inf), "sample_weight contains inf"),
    ("sample_weight", lambda w: w[1:], "sample_weight.shape"),
    ("sample_weight", lambda w: 0 * w, "zero"),
]


@pytest.mark.parametrize(("name", "spoil", "message"), BAD_DATA)
def test_bad_data_is_named_and_leaves_the_model_as_it_was(model, name, spoil, message):
    X, y = problem_for(model, 40, n_features=6)
    data = {"X": X, "y": y, "sample_weight": np.ones(len(y))}
    data[name] = spoil(data[name])
    with pytest.raises(ValueError, match=message):
        model.fit(**data)
    with pytest.raises(NotFittedError):
        model.predict(X)

    X, y = problem_for(model, n_classes=2)
    before = outputs(model.fit(X, y), X)
    with pytest.raises(ValueError, match=message):
        model.fit(**data)
    assert_array_equal(outputs(model, X), before)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_bad_rows_are_refused_at_prediction(model, kernel):
    X, y = problem_for(model)
    model.set_params(kernel=kernel).fit(X, y)
    for spoil, message in [case[1:] for case in BAD_DATA if case[0] == "X"]:
        with pytest.raises(ValueError, match=message):
            model.predict(spoil(X))
