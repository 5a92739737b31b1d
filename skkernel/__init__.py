"""Fast, certified kernel machines for scikit-learn."""

from skkernel._models.calibrated import CalibratedSVC
from skkernel._models.logistic import KernelLogisticRegression
from skkernel._models.svc import KernelSVC
from skkernel._models.svr import KernelSVR
from skkernel._search.grid import KernelGridSearchCV

__version__ = "0.3.0"

__all__ = [
    "CalibratedSVC",
    "KernelGridSearchCV",
    "KernelLogisticRegression",
    "KernelSVC",
    "KernelSVR",
]
