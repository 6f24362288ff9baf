"""One model's yield through time."""

import numpy as np
from matplotlib.figure import Figure

from bayes_freezein.physics.model import Model
from bayes_freezein.report.style import COLOURS, GREY, panels
from bayes_freezein.solvers.curve import interesting, yield_curves


def plot_yield(model: Model, observed: float) -> Figure:
    """Y against m/T, with its equilibrium value and the yield that gives the observed density."""
    (curve,) = yield_curves(model, {})
    first, last = interesting(curve)
    wanted = (np.log(observed) - float(model.log_omega_h2(0.0))) / np.log(10)
    x, made, equilibrium = np.array(curve) / np.log(10)
    figure, ((axes,),) = panels()
    axes.plot(x, made, color=COLOURS[0], linewidth=2, label="yield")
    axes.axhline(wanted, color="black", linestyle=":", label=rf"$\Omega h^2 = {observed:g}$")
    top = max(made[curve.z >= first].max(), wanted) + 1
    if top > equilibrium.max() - 4:
        axes.plot(x, equilibrium, color=GREY, linestyle="--", label="equilibrium")
        top = max(top, equilibrium[curve.z >= first].max() + 0.5)
    axes.set(xlabel=r"$\log_{10}(m/T)$", ylabel=r"$\log_{10} Y$", ylim=(min(made[-1] - 6, wanted - 1), top))
    axes.set_xlim(np.array([first, max(last, first + 1e-3)]) / np.log(10))
    axes.legend(frameon=False, loc="lower right")
    return figure
