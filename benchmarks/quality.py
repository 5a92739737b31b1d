"""How good an answer is. Each metric takes a fitted model and its problem."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.pipeline import Pipeline

from benchmarks.data import Problem

Metric = Callable[[Any, Problem], float]


def accuracy(model: Any, problem: Problem) -> float:
    return metrics.accuracy_score(problem.y_test, model.predict(problem.X_test))


def log_loss(model: Any, problem: Problem) -> float:
    proba = model.predict_proba(problem.X_test)
    return metrics.log_loss(problem.y_test, proba, labels=model.classes_)


def r2(model: Any, problem: Problem) -> float:
    return metrics.r2_score(problem.y_test, model.predict(problem.X_test))


def gap(model: Any, problem: Problem) -> float:
    """The worst relative duality gap among a skkernel model's sub-problems."""
    return np.max(model.duality_gap_)


def best_score(search: Any, problem: Problem) -> float:
    return search.best_score_


def support_vectors(model: Any, problem: Problem) -> float:
    return len(model.support_)


def dual_objective(model: Any, problem: Problem) -> float:
    """A binary SVM's sum of alphas, less half its squared norm."""
    if hasattr(model, "dual_objective_"):  # The textbook call has no model to read.
        return model.dual_objective_
    return np.abs(model.dual_coef_).sum() - squared_norm(model) / 2


def hinge_objective(model: Any, problem: Problem) -> float:
    """A binary SVM's primal objective."""
    loss = metrics.hinge_loss(problem.y, model.decision_function(problem.X))
    return squared_norm(model) / 2 + problem.params["C"] * len(problem.y) * loss


def logistic_objective(model: Any, problem: Problem) -> float:
    C = problem.params["C"]
    if isinstance(model, GaussianProcessClassifier):
        # Its kernel is C K, and its mode is f = C K (y - p).
        mode = model.base_estimator_
        residual = mode.y_train_ - mode.pi_
        f = mode.kernel_(problem.X) @ residual
        loss = np.logaddexp(0, f) - mode.y_train_ * f
        return C * (residual @ f / 2 + loss.sum())
    loss = metrics.log_loss(problem.y, model.predict_proba(problem.X), normalize=False)
    return squared_norm(model) / 2 + C * loss


def squared_norm(model: Any) -> float:
    """The squared norm of w, from public attributes alone."""
    if isinstance(model, Pipeline):
        model = model[-1]
    if hasattr(model, "coef_"):
        return np.sum(model.coef_**2)
    scores = model.decision_function(model.support_vectors_) - model.intercept_
    return np.vdot(model.dual_coef_.T, scores)
