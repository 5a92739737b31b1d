"""Fast, certified kernel machines for scikit-learn."""

from skkernel._estimators.calibrated import CalibratedSVC
from skkernel._estimators.logistic import KernelLogisticRegression
from skkernel._estimators.svc import KernelSVC
from skkernel._estimators.svr import KernelSVR
from skkernel._search.auto import KernelAutoSearchCV
from skkernel._search.grid import KernelGridSearchCV

__version__ = "0.3.0"

__all__ = [
    "CalibratedSVC",
    "KernelAutoSearchCV",
    "KernelGridSearchCV",
    "KernelLogisticRegression",
    "KernelSVC",
    "KernelSVR",
]
