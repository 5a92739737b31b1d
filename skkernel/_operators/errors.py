"""The error for a kernel that a convex method cannot take."""


class IndefiniteKernelError(ValueError):
    """The method named by the argument, made for convex problems, met negative curvature."""

    def __str__(self) -> str:
        return (
            f"The kernel matrix is not positive semi-definite, and {self.args[0]} needs it "
            "to be. The sigmoid kernel, a negative coef0 and many similarity measures "
            "are indefinite. Use another kernel, or an exact SVM with solver='smo', "
            "which returns a stationary point."
        )
