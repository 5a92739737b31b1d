"""Warnings that point at the caller's line."""

import os
import warnings

import joblib
import sklearn

# A pipeline or a search stands between the user's line and ours.
_LIBRARIES = tuple(
    os.path.dirname(path) + os.sep
    for path in (os.path.dirname(__file__), sklearn.__file__, joblib.__file__)
)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, skip_file_prefixes=_LIBRARIES)
