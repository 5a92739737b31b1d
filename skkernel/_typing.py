"""The types that all layers share."""

from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

type Array = np.ndarray
type Sparse = sparse.csr_array
#: Checked data, with a row for each observation. Objects for a callable are an `Array`.
type Table = Array | Sparse
type Index = Array | slice
#: What users pass, before it is checked: lists, frames, Dask collections and more.
type UserData = Any


class Points(Protocol):
    """Rows of data as a kernel has embedded them."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Index, /) -> Self: ...
