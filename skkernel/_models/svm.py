"""What the SVM estimators share: solver parameters, and `SVC`'s attribute layout."""

from typing import Any, ClassVar

from scipy import sparse

from skkernel._kernels.kernel import KernelParameters
from skkernel._kernels.points import Rows, as_dense
from skkernel._models.base import Attributes, KernelModel
from skkernel._models.one_vs_one import pair_weights
from skkernel._models.predictor import Predictor
from skkernel._sklearn import StrOptions

SVM_CONSTRAINTS = {
    **KernelModel._parameter_constraints,
    "solver": [StrOptions({"auto", "smo", "cvxopt"})],
    "shrinking": ["boolean"],
}


def svm_predictor(attributes: Attributes) -> Predictor:
    # A restricted model has a row of coefficients for each pair, and not slots.
    in_slots = attributes["dual_coef_"].shape[0] < len(attributes["intercept_"])
    return Predictor(
        KernelParameters(**attributes["_kernel"]),
        attributes["support_vectors_"],
        attributes["support_"],
        attributes["dual_coef_"],
        attributes["intercept_"],
        attributes["n_support_"] if in_slots else None,
        attributes["_weights"],
    )


class SupportVectorModel(KernelModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = SVM_CONSTRAINTS

    def _make_predictor(self) -> Predictor:
        return svm_predictor(self.__dict__)

    @property
    def coef_(self) -> Rows:
        """The weight of each feature, for each pair of classes. Linear kernel only."""
        self._require_fitted()
        if self._kernel["kernel"] != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        if self._weights is not None:
            return self._weights
        slots = as_dense(self.dual_coef_)
        return sparse.csr_matrix(pair_weights(slots, self.n_support_, self.support_vectors_))
