"""Pictures that scikit-learn cannot draw. Drawing needs the `plot` extra."""

from skkernel.plot._boundary import SupportVectorDisplay
from skkernel.plot._heatmap import SearchHeatmapDisplay
from skkernel.plot._sigmoid import SigmoidDisplay

__all__ = ["SearchHeatmapDisplay", "SigmoidDisplay", "SupportVectorDisplay"]
