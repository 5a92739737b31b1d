"""The prediction methods of the classifiers that give probabilities."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from skkernel._kernels.points import Array
from skkernel._models.base import KernelModel
from skkernel._models.predictor import Finish
from skkernel._solvers.loss import log_softmax


class ProbabilisticModel(ClassifierMixin, KernelModel):
    @abstractmethod
    def _link(self) -> Finish:
        """From the predictor's scores to the log-odds, or to one score for each class."""

    def _predict_as(self, X: Any, form: Finish) -> Array:
        self._require_fitted()
        return self._predict(X, partial(_compose, form, self._link()))

    def decision_function(self, X: Any) -> Array:
        """Scores whose sigmoid or softmax is `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of `classes_[1]`.
        """
        return self._predict_as(X, _decisions)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate also for tiny probabilities."""
        return self._predict_as(X, _log_probabilities)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._predict_as(X, _probabilities)

    def predict(self, X: Any) -> Array:
        """The most probable class of each row of `X`."""
        self._require_fitted()
        return self._predict_as(X, partial(_most_probable, self.classes_))


def _compose(outer: Finish, inner: Finish, scores: Array) -> Array:
    return outer(inner(scores))


def _decisions(scores: Array) -> Array:
    return scores[0] if len(scores) == 1 else scores.T


def _log_probabilities(scores: Array) -> Array:
    return log_softmax(scores).T


def _probabilities(scores: Array) -> Array:
    return np.exp(log_softmax(scores)).T


def _most_probable(classes: Array, scores: Array) -> Array:
    return classes[_probabilities(scores).argmax(axis=1)]
