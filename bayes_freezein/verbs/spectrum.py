"""A relic's momentum distribution today."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from bayes_freezein.errors import InputError, NoResultError
from bayes_freezein.io.files import PathLike, together, write_text
from bayes_freezein.io.lock import hold_file
from bayes_freezein.physics import spectrum as spectra
from bayes_freezein.physics.history import History
from bayes_freezein.physics.model import Model
from bayes_freezein.physics.prediction import Prediction
from bayes_freezein.solvers.ode import default_solver

LEVEL = 1
LINE_LEVEL = 4
"""A line's shape is interpolated from the history, which takes many more points than its integral does."""


@dataclass(frozen=True)
class Spectrum:
    """f(q), with q = p/T_ref and n = dof T_ref^3/(2 pi^2) int q^2 f dq. Masses and temperatures are in GeV."""

    q: NDArray
    f: NDArray
    T_ref: float
    mass: float
    dof: float

    @classmethod
    def of(cls, model: Model, log_yields: Sequence[float], species: int, q: ArrayLike | None) -> Self:
        """A species' shape without back-reaction, rescaled to its solved yield."""
        name = model.wiring.names[species]
        if species in model.wiring.unstable:
            raise InputError(f"{name} has decayed, so it has no spectrum today.")
        history, thermalised = _sample(model, np.array(log_yields), species)
        if thermalised:
            raise NoResultError(f"{name} thermalises, so freeze-in does not define its spectrum.")
        if q is None:
            q = spectra.momentum_grid(model, history, species=species)
        q = np.atleast_1d(np.asarray(q, dtype=float))
        if q.ndim != 1 or not np.all((q > 0) & np.isfinite(q)):
            raise InputError("q must be a list of positive numbers.")
        f = spectra.spectrum(model, history, q, log_yields[species], species)
        T_ref, particle = spectra.reference_temperature(model, history, species), model.particles[species]
        return cls(q, np.asarray(f), float(T_ref), float(particle.mass), float(particle.dof))

    def to_class(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write CLASS's phase-space file, and beside it the parameter lines, whose path is returned."""
        with hold_class_files(path, overwrite) as files, together():
            files.write({"": self})
        return Path(path).with_suffix(".ini")


class ClassFiles(NamedTuple):
    """The held files of an export to CLASS."""

    tables: list[Path]
    parameters: Path

    def write(self, by_name: Mapping[str, Spectrum]) -> None:
        """A phase-space table for each species, given by name, and the parameter lines for them all."""
        from bayes_freezein.report import class_export  # SciPy's splines take half a second to load

        species = {
            name: class_export.write_table(table, each.q, each.f, each.T_ref, each.mass, each.dof)
            for table, (name, each) in zip(self.tables, by_name.items(), strict=False)
        }
        write_text(self.parameters, class_export.parameter_lines(species))


@partial(jax.jit, static_argnames="species")
def _sample(model: Model, log_yields: Array, species: int) -> tuple[History, Array]:
    """A history that resolves the spectrum, and whether the species has thermalised."""
    has_lines = any(channel.makes_line for channel in model.channels)
    history = default_solver(model, LINE_LEVEL if has_lines else LEVEL).sample(model)
    return history, Prediction(model, history, log_yields).thermalised(species)


@contextmanager
def hold_class_files(path: PathLike, overwrite: bool, species: int = 1) -> Iterator[ClassFiles]:
    """Hold the phase-space files of that many species, which are f.dat, f_2.dat and so on, and f.ini."""
    first = Path(path)
    if first.suffix == ".ini":
        raise InputError(f"{path} is the name for the parameter lines; give the spectrum another, such as .dat.")
    with ExitStack() as stack:
        tables = [stack.enter_context(hold_file(path, overwrite))]
        for number in range(2, species + 1):
            tables.append(stack.enter_context(hold_file(first.with_stem(f"{first.stem}_{number}"), overwrite)))
        yield ClassFiles(tables, stack.enter_context(hold_file(first.with_suffix(".ini"), overwrite)))
