"""The reparameterisation in which the posterior is close to a standard Normal.

One precise datum confines the parameters to a thin, curved ridge, on which omega_h2 has its observed value. A chart
describes a stretch of it. Its coordinates z[1:] choose a line that crosses the ridge, and z[0] is the distance from
the crossing, in units of the ridge's thickness. This is a shear (an affine coupling layer, in Dinh et al.,
arXiv:1605.08803). Its Jacobian is that thickness whether or not the crossing was found, so a poor chart costs time,
but leaves the posterior as it is wherever its lines reach.

A ridge that folds or has separate branches needs several charts. They belong to the components of a Gaussian mixture,
and each takes a share of every point, its responsibility (as in Wang, Jones and Meng, arXiv:1609.07690). A chart must
take no share of a point that its lines do not reach, or that share would be lost.
"""

import dataclasses
from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.special import ndtr, ndtri
from numpy.typing import NDArray
from numpyro.infer.reparam import Reparam
from scipy import special

from bayes_freezein.bayes.mixture import Mixture, log_normal
from bayes_freezein.bayes.model import Joint, Solved
from bayes_freezein.bayes.priors import Axis
from bayes_freezein.bayes.warp import Warp
from bayes_freezein.numerics.types import Scalar
from bayes_freezein.physics.history import History
from bayes_freezein.solvers.interface import Solver
from bayes_freezein.solvers.quadrature import Quadrature

LATENT = "ridge_latent"
BRANCH = "ridge_branch"
JACOBIAN = "ridge_jacobian"
REACH = 8.0
"""In prior widths: how far along a line the crossing is sought."""
_FEATURE_RANGE = 3.0  # the fitted slope is held beyond about this many sd, where no draws informed it


class Line(NamedTuple):
    """One of a chart's lines: the points foot + t direction, in the mixture's space."""

    chart: Array
    foot: Array
    direction: Array
    slope: Array
    """The chart's guess of dln omega_h2/dt at the crossing."""

    def at(self, t: Array) -> Array:
        """The point."""
        return self.foot + t * self.direction


class Crossing(NamedTuple):
    """Where a line meets the ridge."""

    t: Array
    slope: Array
    """dln omega_h2/dt there, which sets the ridge's thickness."""
    history: History | None = None
    """The foot's, if it serves for all t."""
    is_near: Array | bool = True
    """False if the line is known to pass far from the ridge."""

    def thickness(self, joint: Joint) -> Array:
        """The ridge's sd in t. It is no thicker than the mixture's component, whose own is 1."""
        return (1 + (self.slope / joint.width) ** 4) ** -0.25

    def centre(self, joint: Joint) -> Array:
        """The ridge's mean t. The thicker it is, the less its crossing matters."""
        return (1 - self.thickness(joint) ** 8) * self.t


class Shear(eqx.Module):
    """A way to find where a line crosses the ridge. omega_h2 rises along the line."""

    solver: Solver

    @abstractmethod
    def crossing(self, ridge: "Ridge", line: Line) -> Crossing:
        """The line's crossing."""

    def log_responsibility(self, ridge: "Ridge", line: Line, crossing: Crossing, t: Array) -> Array:
        """ln of the share of a point on the line that belongs to the line's chart."""
        return ridge.mixture.log_responsibilities(line.at(t))[line.chart]

    def differentiable(self) -> "Shear":
        """The form that suits a method with gradients."""
        return self


class Ridge(eqx.Module):
    """The `joint` model in the coordinates of its charts. An instance is a NumPyro model."""

    joint: Joint
    axes: dict[str, Axis]
    """Each parameter's standard coordinate, in which its prior is about a standard Normal."""
    warp: Warp
    """To those from the coordinates in which the mixture lives."""
    mixture: Mixture
    """The first column of each component's factor is the direction of that chart's lines."""
    shear: Shear | None
    """None if the mixture itself resolves the ridge."""
    log_slopes: NDArray
    """For each chart, the coefficients of `slope_features` in ln(dln omega_h2/dt) at the crossing."""
    shares: NDArray
    """Each chart's share of the posterior, as far as it is known."""

    def __call__(self, chart: Scalar) -> Solved:
        """The part of the posterior that belongs to one chart. Its only latent site is `LATENT`."""
        coordinates = dist.Normal(np.zeros(len(self.axes))).to_event(1)
        z = numpyro.sample(LATENT, coordinates.mask(False))
        values, log_jacobian, history = _place(self, chart, z)
        numpyro.factor(JACOBIAN, log_jacobian)
        placed = {name: _Placed(value) for name, value in values.items()}
        return numpyro.handlers.reparam(self.joint, config=placed)(history)

    def whole(self, several_charts: bool) -> Solved:
        """The whole posterior. With several charts, the standard Normal site `BRANCH` chooses among them."""
        if not several_charts:
            return self(0)
        chart = self.chart_at(numpyro.sample(BRANCH, dist.Normal()))
        numpyro.factor("ridge_share", -jnp.log(jnp.asarray(self.shares)[chart]))
        return self(chart)

    def with_joint(self, joint: Joint) -> "Ridge":
        """The same charts for the model with other solvers. The crossings stay where they are."""
        return dataclasses.replace(self, joint=joint)

    def differentiable(self) -> "Ridge":
        """The same charts in a form that has a gradient."""
        return dataclasses.replace(self, shear=self.shear and self.shear.differentiable())

    @property
    def charts(self) -> int:
        """The number of charts in use."""
        return int(np.count_nonzero(self.shares))

    def chart_at(self, branch: Scalar) -> Array:
        """The chart that a standard Normal number stands for."""
        cumulative = jnp.cumsum(self.shares)
        return jnp.sum(cumulative < ndtr(branch) * cumulative[-1])

    def branch_for(self, chart: int, rng: np.random.Generator) -> tuple[NDArray, float]:
        """A random one of the numbers that stand for a chart, and what it adds to the log density of `whole`."""
        branch = special.ndtri(self.shares[:chart].sum() + rng.uniform() * self.shares[chart])
        return branch, log_normal(np.array([branch])) - np.log(self.shares[chart])

    def line(self, chart: Array, along: Array) -> Line:
        """The chart's line that has these coordinates along the ridge."""
        factor, slope = self.mixture.factors[chart], jnp.exp(slope_features(along) @ self.log_slopes[chart])
        return Line(chart, self.mixture.means[chart] + factor[:, 1:] @ along, factor[:, 0], slope)

    def values(self, v: Array) -> tuple[dict[str, Array], Array]:
        """The parameters at a point of the mixture's space, and ln of that map's Jacobian."""
        u, stretch = self.warp(v)
        values, log_jacobian = {}, jnp.log(stretch).sum()
        for index, name in enumerate(self.joint.names):
            values[name], log_slope = self.axes[name].from_standard(u[index])
            log_jacobian += log_slope
        return values, log_jacobian

    def standard(self, values: dict[str, NDArray]) -> NDArray:
        """The standard coordinates of many points, with a row for each."""
        return np.stack([self.axes[name].to_standard(values[name]) for name in self.joint.names], axis=1)


def slope_features(along: Any) -> Any:
    """The terms of a quadratic without cross terms, in the coordinates along the ridge."""
    xp = along.__array_namespace__()
    held = _FEATURE_RANGE * xp.tanh(along / _FEATURE_RANGE)
    return xp.concatenate([xp.ones((*along.shape[:-1], 1)), held, held**2], axis=-1)


class _Placed(Reparam):
    """Turns a parameter's site into a deterministic one, and keeps its prior as a factor."""

    def __init__(self, value: Array) -> None:
        self.value = value

    def __call__(self, name: str, prior: dist.Distribution, observed: Array | None) -> tuple[None, Array]:
        numpyro.factor(prior_site(name), prior.log_prob(self.value))
        return None, self.value


def prior_site(name: str) -> str:
    """The factor that holds a parameter's prior."""
    return f"ridge_prior_{name}"


@jax.jit
def _place(ridge: Ridge, chart: Array, z: Array) -> tuple[dict[str, Array], Array, History | None]:
    """The parameters at a chart's coordinates, ln of the Jacobian with the chart's responsibility, and any history."""
    line = ridge.line(chart, z[1:])
    t, log_stretch, history = _across(ridge, line, z[0])
    values, log_axes = ridge.values(line.at(t))
    return values, ridge.mixture.log_volumes[chart] + log_stretch + log_axes, history


def _across(ridge: Ridge, line: Line, z: Array) -> tuple[Array, Array, History | None]:
    """t on the line, ln of dt/dz times the chart's responsibility there, and any history that serves there."""
    joint, shear = ridge.joint, ridge.shear
    if shear is None:
        return z, ridge.mixture.log_responsibilities(line.at(z))[line.chart], None
    crossing = shear.crossing(ridge, line)
    if joint.upper_limit:
        t, stretch = jax.jvp(partial(_below, line, crossing.t, crossing.thickness(joint)), (z,), (jnp.ones(()),))
    else:
        stretch = crossing.thickness(joint)
        t = crossing.centre(joint) + stretch * z
    log_stretch = jnp.log(stretch) + shear.log_responsibility(ridge, line, crossing, t)
    # Another quadrature needs a history on its own points.
    if crossing.history is None or (isinstance(joint.solver, Quadrature) and joint.solver != shear.solver):
        return t, log_stretch, None
    return t, log_stretch, crossing.history.boosted(crossing.slope * t, joint.model)


def _below(line: Line, crossing: Array, thickness: Array, z: Array) -> Array:
    """t for an upper limit, by the inverse distribution function.

    That is the prior's along the line up to the crossing, and half a Gaussian as wide as the ridge beyond it.
    """
    length = jnp.linalg.norm(line.direction)  # x = offset + length t is a standard Normal under the prior
    offset = line.foot @ line.direction / length
    limit = jnp.clip(offset + length * crossing, -REACH, REACH)
    width = length * thickness
    mass_beyond = width / 2 * jnp.exp(-(limit**2) / 2)
    mass = ndtr(limit) + mass_beyond

    held = jnp.clip(z, -REACH, REACH)
    is_beyond = ndtr(-held) * mass < mass_beyond
    within = ndtri(jnp.where(is_beyond, 0.5, ndtr(held) * mass))
    beyond = limit - width * ndtri(jnp.where(is_beyond, ndtr(-held) * mass / mass_beyond, 1) / 2)
    return (jnp.where(is_beyond, beyond, within) + width * (z - held) - offset) / length
