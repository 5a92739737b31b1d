"""What the SVM estimators share: solver parameters, and `SVC`'s attribute layout."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from scipy import sparse

from skkernel._estimators.base import KernelModel, Path
from skkernel._estimators.fitted import Attributes, as_predictor, predictor_attributes, read_only
from skkernel._predict.one_vs_one import by_pair
from skkernel._predict.predictor import Predictor
from skkernel._runtime.arrays import as_dense, times
from skkernel._runtime.convergence import Status, Stopping
from skkernel._sklearn import StrOptions, as_configured_sparse
from skkernel._typing import Array

if TYPE_CHECKING:  # these import Numba, which only a fit may
    from skkernel._svm.formulations import Formulation
    from skkernel._svm.path import Svm, SvmFit


@dataclass(kw_only=True, eq=False, repr=False)
class DualModel(KernelModel):
    """A model that solves the SVMs' dual problem."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelModel._parameter_constraints,
        "solver": [StrOptions({"auto", "smo", "cvxopt"})],
        "shrinking": ["boolean"],
    }

    solver: Literal["auto", "smo", "cvxopt"] = "auto"
    shrinking: bool = True

    solver_: Array = field(init=False)

    def _svm(self, formulation: Formulation, stopping: Stopping, n_solves: int) -> Svm:
        from skkernel._svm.path import Svm
        from skkernel._svm.solver import SvmOptions

        return Svm(formulation, SvmOptions(self.solver, self.shrinking, stopping), n_solves)


@dataclass(kw_only=True, eq=False, repr=False)
class SupportVectorModel(DualModel):
    """One that is that problem's solution."""

    support_: Array = field(init=False)
    #: Sparse, as `dual_coef_` is, if the training rows were.
    support_vectors_: Array = field(init=False)
    n_support_: Array = field(init=False)
    dual_coef_: Array = field(init=False)
    intercept_: Array = field(init=False)
    fit_status_: int = field(init=False)
    shape_fit_: tuple[int, ...] = field(init=False)

    def _follow(self, formulation: Formulation, Cs: list[float], stopping: Stopping) -> Path:
        svm = self._svm(formulation, stopping, len(Cs))
        return svm_path(svm, svm.follow(Cs, self._warm_solution()))

    def _make_predictor(self) -> Predictor:
        # Otherwise there is a row of coefficients for each task.
        in_slots = self.dual_coef_.shape[0] < len(self.intercept_)
        return as_predictor(self.__dict__, self.n_support_ if in_slots else None)

    @property
    def coef_(self) -> Array:
        """The weight of each feature in each decision function. Linear kernel only."""
        self._require_fitted()
        predictor = self._predictor
        if not predictor.function.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = predictor.weights
        if weights is None:
            sizes, coef = predictor.class_sizes, as_dense(predictor.coef)
            weights = times(coef if sizes is None else by_pair(coef, sizes), predictor.rows)
        return read_only(as_configured_sparse(weights))


def svm_path(svm: Svm, fits: list[SvmFit]) -> Path:
    from skkernel._svm.function import as_predictor, count_by_class

    data, path = svm.data, []
    svm.release_matrix()
    for fit in fits:
        predictor = as_predictor(svm, fit.coefficients)
        attributes: Attributes = predictor_attributes(predictor, data.options, data.gamma) | {
            "n_support_": count_by_class(svm, predictor.support).astype(np.int32),
            "C_": fit.coefficients.C,
            "n_iter_": fit.n_iter,
            "duality_gap_": fit.gap,
            "solver_": np.where(fit.by_qp, "cvxopt", "smo"),
            "fit_status_": int((fit.status != Status.CONVERGED).any()),
            "shape_fit_": data.rows.X.shape,
            "_last_solution": fit.coefficients,
        }
        if sparse.issparse(predictor.rows):
            attributes["dual_coef_"] = as_configured_sparse(sparse.csr_array(predictor.coef))
        if len(data.classes):
            attributes |= {"classes_": data.classes, "class_weight_": data.class_weights}
        path.append(attributes)
    return Path(path, *map(np.concatenate, zip(*svm.outcomes, strict=True)))
