"""What a model's parameters tell the layers below it."""

from dataclasses import dataclass

import numpy as np

from skkernel._data.gamma import Gamma
from skkernel._data.labels import ClassWeight
from skkernel._kernels.registry import KernelParameter


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    kernel: KernelParameter
    gamma: Gamma
    degree: int
    coef0: float
    #: Whether the user's sparse rows were an array, and not a matrix.
    sparse_arrays: bool
    class_weight: ClassWeight
    #: Bytes for kernel values.
    budget: int
    n_components: int | None = None
    random_state: int | np.random.RandomState | None = None

    def rng(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state or 0)
