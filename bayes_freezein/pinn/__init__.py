"""Physics-informed neural networks: forward, inverse and parametric, each with a bound on its error."""

from bayes_freezein.pinn.fit import Fit
from bayes_freezein.pinn.network import Network, train
from bayes_freezein.pinn.problems import PRESETS, forward, inverse, reconstruct

__all__ = ["PRESETS", "Fit", "Network", "forward", "inverse", "reconstruct", "train"]
