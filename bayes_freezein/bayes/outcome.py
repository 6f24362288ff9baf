"""What a method hands back."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Outcome:
    """Draws of the free parameters, each of shape (chain, draw), and how they came about."""

    values: dict[str, NDArray]
    diagnostics: dict[str, Any]
    """Plain numbers and words."""
    log_omega_h2: NDArray | None = None
    """As the method's own solver saw it, to be checked against the classical one."""
    sample_stats: dict[str, NDArray] = field(default_factory=dict)
    """Empty unless the draws are Markov chains."""
    history: dict[str, NDArray] = field(default_factory=dict)
    """Of an optimisation: `step`, `loss`, and a `mu_` and `sigma_` for each parameter."""

    def flat(self) -> dict[str, NDArray]:
        """The draws, one chain after another."""
        return {name: column.ravel() for name, column in self.values.items()}
