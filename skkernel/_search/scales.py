"""Where a search for C, gamma and epsilon starts: at the scales of the data."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skkernel._data.gamma import resolve_gamma
from skkernel._estimators.logistic import KernelLogisticRegression
from skkernel._estimators.supervised import SupervisedModel
from skkernel._kernels.registry import kernel_kind
from skkernel._operators.computed import ComputedMatrix
from skkernel._typing import UserData

_SAMPLE = 300
# Good values of C times the spread of the rows in feature space, over that of the targets.
_SVM_C, _LOGISTIC_C = 4.0, 32.0
_TUBE = 0.125


def starting_values(
    model: SupervisedModel, X: UserData, y: UserData, finds_gamma: bool
) -> dict[str, float]:
    """Powers of two, for the parameters that `model` has a use for. It changes `model`."""
    kind, values = kernel_kind(model.kernel), {}
    if finds_gamma and kind.uses_gamma:
        model.gamma = "scale"
    data: Any = model._prepare(X, y, None)
    if finds_gamma and kind.uses_gamma:
        values["gamma"] = (
            resolve_gamma("median", kind, data.rows, _SAMPLE) if kind.metric else data.gamma
        )
        data = replace(data, gamma=values["gamma"])
    index = data.rows.firsts[:: len(data.rows) // _SAMPLE + 1]
    K = ComputedMatrix(*data.function.prepare(data.rows.X, index)).block(np.arange(len(index)))
    # Half the typical squared distance between two rows in feature space.
    spread = abs(np.median(K.diagonal()[:, None] + K.diagonal() - 2 * K)) / 2 or 1.0
    if is_classifier(model):
        values["C"] = (
            _LOGISTIC_C if isinstance(model, KernelLogisticRegression) else _SVM_C
        ) / spread
    else:
        targets = data.rows.targets
        scale = np.mean(np.abs(targets - np.median(targets))) or 1.0
        values |= {"C": _SVM_C * scale / spread, "epsilon": _TUBE * scale}
    return {name: 2.0 ** round(np.log2(value)) for name, value in values.items()}
