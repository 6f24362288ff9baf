"""One method's posterior, and the netCDF file that holds it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_freezein.bayes import arviz_boundary
from bayes_freezein.bayes.estimate import Estimate, Marginal, standard_deviation
from bayes_freezein.errors import InputError
from bayes_freezein.formatting import Printable, aligned
from bayes_freezein.io.files import atomic, check_format
from bayes_freezein.physics.constraints.built_in import CONSTRAINTS, MEANINGS, in_order
from bayes_freezein.provenance import versions

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
FLAGGED = 0.05
"""A flag is raised when it holds for more than this share of the posterior."""
BROAD = 0.3
"""A derived scale is summarised in its logarithm if its sd is above this share of its mean."""


@dataclass(frozen=True, repr=False)
class Posterior(Printable):
    """One method's posterior draws, with their diagnostics and provenance. `run["nuts"]` is one.

    `posterior["C"]` gives a quantity's draws as a flat array, in the units of the card or of the derived quantity.
    `summary` has the means and intervals, and printing the posterior shows them as a table.

    Attributes:
        data: Everything that is stored, as a tree of ArviZ's groups. ArviZ's functions take it as it is.
    """

    data: xr.DataTree

    @classmethod
    def new(cls, groups: Mapping[str, xr.Dataset], *, method: str, card: str, seed: int, **facts: Any) -> Self:
        """Assemble a posterior, and note the versions of the software in it.

        Args:
            groups: ArviZ's groups by name. They must include `posterior`.
            method: The name of the method that made the draws.
            card: The card, as TOML.
            seed: The run's seed.
            **facts: Plain data that JSON can hold, which become `facts`.
        """
        tree = xr.DataTree.from_dict(groups)
        tree.attrs = {
            "format_version": FORMAT_VERSION,
            "method": method,
            "card": card,
            "seed": seed,
            "versions": json.dumps(versions()),
            "facts": json.dumps(facts),
        }
        tree["posterior"].attrs = {key: value for key, value in tree.attrs.items() if key != "facts"}
        return cls(tree)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a posterior into memory. `load_run` reads all those of a folder.

        Args:
            path: A file `METHOD.nc`, as `infer` or `save` wrote it.

        Raises:
            InputError: If the file is missing or damaged, is not such a result, or is from a newer release.
        """
        try:
            with xr.open_datatree(path, engine="h5netcdf") as tree:
                loaded = cls(tree.load())
            version = int(tree.attrs["format_version"])
            complete = version > FORMAT_VERSION or (loaded.facts["free"] and loaded.draws)
        except OSError, ValueError, KeyError, RuntimeError:
            complete = False
        if not complete:
            raise InputError(f"{path} is damaged, or is not a result of `infer`.")
        check_format(path, version, FORMAT_VERSION)
        return loaded

    def save(self, path: Path) -> None:
        """Write the posterior as netCDF. The file appears whole or not at all.

        Args:
            path: The file to write. One that is there is replaced.

        Raises:
            InputError: If the file cannot be written.
        """
        with atomic(path) as scratch:
            self.data.to_netcdf(scratch, engine="h5netcdf")

    def __getitem__(self, name: str) -> NDArray:
        """The draws of the quantity `name`, one chain after another. Raises KeyError if there is no such quantity."""
        return self.draws[name].values.ravel()

    @property
    def method(self) -> str:
        """The method's name: `nuts`, `svi`, `importance` or `bayesian-pinn`."""
        return self.data.attrs["method"]

    @property
    def draws(self) -> xr.Dataset:
        """The free parameters and what follows from them, such as `omega_h2`, each of shape (chain, draw)."""
        return self.group("posterior")

    def group(self, name: str) -> xr.Dataset:
        """One of ArviZ's groups.

        Args:
            name: The group's name, such as `prior`, `log_likelihood` or `sample_stats`.

        Returns:
            The group, or an empty dataset if this posterior has none of that name.
        """
        return self.data[name].to_dataset() if name in self.data else xr.Dataset()

    def log_likelihood(self) -> NDArray:
        """ln of the whole likelihood at each draw, of shape (chain, draw).

        It is 0 throughout for `bayesian-pinn`, which has no likelihood, and for a stored run that lacks it.
        """
        terms = self.group("log_likelihood").sum("datum") if "log_likelihood" in self.data else {}
        return sum((term.values for term in terms.values()), np.zeros(self.draws["omega_h2"].shape))

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What is stored beside the draws, as plain data.

        Among its keys are `log_evidence`, `diagnostics`, `free` (the free parameters' names), `bounds` (their priors'
        ends), `labels` (each quantity's LaTeX and unit), `flag_fractions` (each flag's share of the draws) and `data`
        (the card's table of that name).
        """
        return json.loads(self.data.attrs["facts"])

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method's checks by name, such as `solver`, `r_hat` or `pareto_k`. docs/inference.md explains them."""
        return self.facts["diagnostics"]

    @property
    def markov(self) -> bool:
        """Whether the draws are Markov chains, for which R-hat and ESS mean something."""
        return "diverging" in self.group("sample_stats")

    @property
    def calibrated(self) -> bool:
        """Whether the widths are those that the data's errors imply. They are for every method but `bayesian-pinn`."""
        return "lambda_kl" not in self.diagnostics

    @property
    def flags(self) -> tuple[str, ...]:
        """The names of the validity flags that are raised. `flag_meaning` explains each.

        They are those that hold for more than 5% of the draws, and those of the posterior as a whole:
        `prior_dominated`, `prior_edge` and `second_solution`.
        """
        raised = {flag: share > FLAGGED for flag, share in self.facts["flag_fractions"].items()}
        raised |= {
            "prior_dominated": bool(self.facts["prior_dominated"]),
            "prior_edge": bool(self.at_prior_edge),
            "second_solution": self.facts["solutions"] > 1,
        }
        return in_order(flag for flag in raised if raised[flag])

    @cached_property
    def at_prior_edge(self) -> list[str]:
        """The names of the parameters that the data push against an end of their prior."""
        informed = [name for name in self.facts["free"] if name not in self.facts["prior_dominated"]]
        return [name for name in informed if self._marginal(name).piles_up()]

    def flag_meaning(self, flag: str) -> str:
        """What a flag means, in words.

        Args:
            flag: The name of a built-in flag, or of one of your own constraints in this run's card.

        Raises:
            KeyError: If it is neither.
        """
        return MEANINGS[flag] if flag in MEANINGS else self.facts["constraints"][flag]["meaning"]

    def constraint_method(self, name: str) -> str:
        """Where a constraint comes from and how it was applied, in words.

        Args:
            name: The name of a constraint that was part of this run's likelihood.

        Raises:
            KeyError: If the run has no such constraint.
        """
        if "constraints" in self.facts:
            return self.facts["constraints"][name]["method"]
        # Runs from before 0.3 store only the constraint's limits.
        source = CONSTRAINTS[name].source.format(**self.facts["data"][name])
        return f"{source} If this run is from version 0.1, it predates the rule in that last sentence."

    def _marginal(self, name: str) -> Marginal:
        """A quantity's draws and bounds, in the logarithm if it is a scale."""
        values = self[name]
        facts = self.facts
        is_broad = name in facts["free"] or standard_deviation(values) > BROAD * values.mean()
        is_scale = may_be_scale(name, facts) and is_broad
        bounds = facts["bounds"].get(name, (None, None))
        return Marginal.of(values, bounds, bool(is_scale and values.min() > 0))

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each quantity's mean, sd and 95% interval as tables show them, by its name.

        For a scale they are those of the decimal logarithm. A scale is a parameter with a logarithmic prior, or a
        positive derived quantity whose sd exceeds 30% of its mean.
        """
        return {str(name): self._marginal(str(name)).estimate() for name in self.draws}

    @cached_property
    def summary(self) -> "pd.DataFrame":
        """A table with a row for each quantity, in its own units. What does not apply is NaN.

        The columns are:

        - `mean`, `sd` and `median` of the draws.
        - `hdi_2.5%` and `hdi_97.5%`, the ends of the shortest interval that holds 95% of them. For a scale it is the
          shortest in the logarithm.
        - `lower_limit` or `upper_limit`, where that interval starts at an end of the prior and so is one-sided.
        - `log10_mean` and `log10_sd`, of the decimal logarithm of a positive quantity.
        - `ess_bulk`, `ess_tail` and `r_hat`, only for Markov chains.
        """
        import pandas as pd

        convergence = arviz_boundary.diagnose(self.draws) if self.markov else {}
        rows = {}
        for name, estimate in self.estimates.items():
            values = self[name]
            low, high = estimate.ends
            logs = np.log10(values) if values.min() > 0 else np.full(2, np.nan)
            rows[name] = {
                "mean": values.mean(),
                "sd": standard_deviation(values),
                "hdi_2.5%": low,
                "hdi_97.5%": high,
                **convergence.get(name, {}),
                "median": np.median(values),
                "log10_mean": logs.mean(),
                "log10_sd": logs.std(ddof=1),
                "lower_limit": low if estimate.limit == "lower" else np.nan,
                "upper_limit": high if estimate.limit == "upper" else np.nan,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    def statistics(self) -> dict[str, dict[str, float | None]]:
        """`summary` as plain data, by quantity and then by column.

        What does not apply is None, as ESS and R-hat are unless the draws are Markov chains.
        """
        empty: dict[str, Any] = dict.fromkeys(("ess_bulk", "ess_tail", "r_hat"))
        rows = self.summary.to_dict("index").items()
        return {
            name: empty | {key: value if np.isfinite(value) else None for key, value in row.items()}
            for name, row in rows
        }

    def summary_cells(self) -> list[list[str]]:
        """The table that printing shows, as rows of text with the header first. Chains also get ESS and R-hat."""
        formats = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"} if self.markov else {}
        rows = [["", "mean", "sd", "95% HDI", *formats]]
        for name, estimate in self.estimates.items():
            convergence = [format(self.summary.loc[name, key], digits) for key, digits in formats.items()]
            rows.append([estimate.title(name), *estimate.cells(), *convergence])
        return rows

    def meaning(self) -> str:
        """What the posterior's widths mean and include, in a line of text."""
        if not self.calibrated:
            return (
                f"the paper's variational width, set by lambda_KL = {self.diagnostics['lambda_kl']:g} and not by the "
                "data's error; do not quote it as a credible interval"
            )
        theory = f" and a {self.facts['theory_error']:.1%} theory error" if self.facts["theory_error"] else ""
        datum = self.facts["data"]["omega_h2"]
        relation = "below" if datum["upper_limit"] else "="
        given = f"omega_h2 {relation} {datum['value']:g} +- {datum['error']:g}{theory}"
        own = ", times a likelihood term of your own" if self.facts["data"].get("own_likelihood") else ""
        eos = ", with the error of g(T) marginalised" if "eos_pull" in self.facts["free"] else ""
        return f"the calibrated posterior width, given the priors and {given}{own}{eos}"

    def error_budget(self) -> dict[str, float | None]:
        """The relative errors of omega_h2, by their source.

        Returns:
            `measurement`, the datum's error; `theory`, the card's theory error; `eos`, the effect of one sd of
            `eos_pull`, or None if that is not free; and `solver`, the largest difference that the checks of the solver
            found, or None if there were none. A calibrated posterior's widths include the first three.
        """
        datum = self.facts["data"]["omega_h2"]
        stated = {"measurement": datum["error"] / datum["value"], "theory": self.facts["theory_error"]}
        checks = [self.diagnostics[key] for key in ("solver_difference", "bdf_difference") if key in self.diagnostics]
        return stated | {"eos": self.facts.get("eos_error"), "solver": max(checks, default=None)}

    def checks(self) -> str:
        """The method's diagnostics, in a line of text."""
        found = self.diagnostics
        formats = {
            "solver": "likelihood by {}",
            "guide": "{} guide",
            "elbo": "ELBO {:.3f}",
            "pareto_k": "Pareto k {:.2f}",
            "corrected": "draws corrected by importance weights" if found.get("corrected") else "the guide's own draws",
            "importance_ess": "{:,.0f} effective draws",
            "gradient": "{} gradient",
            "divergences": "{} divergence" if found.get("divergences") == 1 else "{} divergences",
            "importance_distance": "distribution functions within {:.3f} of importance sampling's",
            "network_error": "network's error bound {:.1e}",
            "network_difference": "it differs from the classical solver by at most {:.1e} on the draws",
            "correction_shift": "correcting for that moved no mean by more than {:.2g} sd",
            "correction_efficiency": "{:.1%} of the corrected draws count",
            "offset": "mu misses the root by {:+.1e} in ln omega_h2",
            "bdf_difference": "BDF agrees to {:.1e}",
        }
        if found.get("divergences") and found.get("gradient") == "surrogate":
            formats["divergences"] += ", harmless with that gradient"
        if found.get("restarts"):
            formats["divergences"] += " ({divergences_before_restarts} before {restarts} restart(s))"
        return "; ".join(text.format(found[key], **found) for key, text in formats.items() if key in found)

    def __str__(self) -> str:
        table = aligned(self.summary_cells(), right=True)
        return f"{self.method}\n{table}\nWidth: {self.meaning()}.\nChecks: {self.checks()}."


def may_be_scale(name: str, facts: Mapping[str, Any]) -> bool:
    """Whether tables and plots may show a quantity in its logarithm, given a posterior's `facts`.

    A parameter's prior decides that. Any other quantity need only be positive.
    """
    if name in facts["free"] and "logarithmic_priors" in facts:  # older runs say only which parameters are positive
        return name in facts["logarithmic_priors"]
    return name in facts["logarithmic"]
