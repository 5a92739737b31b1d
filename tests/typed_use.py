"""A user's program, for `.ci/run` to type-check. An ignore that is not needed fails the check."""

import numpy as np

from skkernel import CalibratedSVC, KernelAutoSearchCV, KernelGridSearchCV, KernelSVC, KernelSVR


def use(X: np.ndarray, y: np.ndarray) -> None:
    gaps: np.ndarray = KernelSVC(C=2, kernel="poly").fit(X, y).duality_gap_
    C: float = CalibratedSVC().fit(X, y).svc_.C_
    best: float = KernelGridSearchCV(KernelSVR(), {"C": [C]}).fit(X, y).best_score_
    KernelAutoSearchCV(KernelSVC()).fit(X, gaps * best)

    KernelSVC(kernel="rfb")  # type: ignore[arg-type]
    KernelSVR(class_weight=None)  # type: ignore[call-arg]
    count: str = KernelSVC().fit(X, y).n_features_in_  # type: ignore[assignment]
    print(count)
