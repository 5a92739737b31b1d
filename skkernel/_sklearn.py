"""The one file that imports private parts of scikit-learn."""

from sklearn.externals.array_api_compat import array_namespace
from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
from sklearn.metrics._scorer import _Scorer as MetricScorer
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score as fit_and_score
from sklearn.model_selection._validation import _insert_error_scores as insert_error_scores
from sklearn.model_selection._validation import _score as score
from sklearn.model_selection._validation import (
    _warn_or_raise_about_fit_failures as report_fit_failures,
)
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._metadata_requests import _routing_enabled as routing_enabled
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils._sparse import _align_api_if_sparse as as_configured_sparse
from sklearn.utils._unique import attach_unique, cached_unique
from sklearn.utils.metaestimators import _safe_split as safe_split
from sklearn.utils.validation import _check_method_params as check_method_params
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = [
    "BaseSearchCV",
    "Interval",
    "MetricScorer",
    "Options",
    "PassthroughScorer",
    "StrOptions",
    "array_namespace",
    "as_configured_sparse",
    "attach_unique",
    "cached_unique",
    "check_method_params",
    "check_sample_weight",
    "fit_and_score",
    "insert_error_scores",
    "report_fit_failures",
    "routing_enabled",
    "safe_indexing",
    "safe_split",
    "score",
]
