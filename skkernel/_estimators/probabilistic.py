"""The prediction methods of the classifiers that give probabilities."""

from abc import abstractmethod
from functools import partial

import numpy as np

from skkernel._estimators.supervised import Classifier
from skkernel._predict.predictor import Finish
from skkernel._predict.probabilities import log_softmax
from skkernel._typing import Array, UserData


class ProbabilisticClassifier(Classifier):
    @abstractmethod
    def _link(self) -> Finish:
        """From the predictor's scores to the log-odds, or to one score for each class."""

    def _predict_as(self, X: UserData, form: Finish) -> Array:
        self._require_fitted()
        return self._predict(X, partial(_compose, form, self._link()))

    def decision_function(self, X: UserData) -> Array:
        """Scores whose sigmoid or softmax is `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of `classes_[1]`.
        """
        return self._predict_as(X, _decisions)

    def predict_log_proba(self, X: UserData) -> Array:
        """The logarithm of `predict_proba`, accurate also for tiny probabilities."""
        return self._predict_as(X, _log_probabilities)

    def predict_proba(self, X: UserData) -> Array:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._predict_as(X, _probabilities)

    def predict(self, X: UserData) -> Array:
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
