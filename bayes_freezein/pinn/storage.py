"""A network on disk: its weights, and a versioned description that vouches for them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from bayes_freezein.errors import InputError
from bayes_freezein.io.files import check_format, read_arrays, read_text, together, write_arrays, write_text
from bayes_freezein.physics.fingerprint import digest
from bayes_freezein.pinn.box import Box
from bayes_freezein.pinn.curve import Trained
from bayes_freezein.pinn.expansion import Expansion
from bayes_freezein.pinn.pieces import Piece
from bayes_freezein.provenance import versions

DESCRIPTION, WEIGHTS = "network.json", "weights.npz"
FORMAT = 2
"""Raise it whenever the trial function, the inputs or the edges change: stored weights mean nothing without them."""
_REMEDY = "train the network again"


class Outdated(eqx.Module):
    """What is kept of a network in an earlier format: all that it takes to train it again."""

    box: Box
    facts: str = eqx.field(static=True)
    """Its ranges and its bound as JSON, so that they stay known under `jit`."""

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The parameters that it covered."""
        return json.loads(self.facts)["ranges"]

    @property
    def error(self) -> float:
        """The bound that it met."""
        return json.loads(self.facts)["error"]


def write(folder: Path, trained: Trained, facts: Mapping[str, Any]) -> None:
    """Write both files, or neither."""
    pieces, description = {"yields": trained.pieces}, {"format": FORMAT, **facts, **_box_facts(trained.box)}
    if trained.expansion is not None:
        pieces["background"] = trained.expansion.pieces
        description["background"] = _box_facts(trained.expansion.box) | {"level": trained.expansion.level}
    leaves = jax.tree.leaves_with_path(pieces)
    arrays = {jax.tree_util.keystr(path, simple=True, separator="/"): np.asarray(leaf) for path, leaf in leaves}
    description |= {"weights": digest(arrays), "versions": versions()}
    with together():
        write_arrays(folder / WEIGHTS, arrays)
        write_text(folder / DESCRIPTION, json.dumps(description, indent=1) + "\n")


def read(folder: Path) -> tuple[Trained | Outdated, float, float, int, str]:
    """The fields of a `Network`. Raises InputError for a missing or damaged file, and for a newer format."""
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder} holds no network: {DESCRIPTION} is missing. Name a folder that `train` wrote.")
    text = read_text(path)
    try:
        facts = json.loads(text)
        check_format(path, int(facts["format"]), FORMAT)
        arrays = read_arrays(folder / WEIGHTS, _REMEDY)
        if digest(arrays) != facts["weights"]:
            raise InputError(f"{folder / WEIGHTS} does not belong to {DESCRIPTION}; {_REMEDY}.")
        numbers = float(facts["error"]), float(facts["seconds"]), int(facts["steps"])
        return _trained(facts, unflatten_dict(arrays, sep="/")), *numbers, json.dumps(dict(facts["model"]))
    except InputError:
        raise
    except KeyError, TypeError, ValueError, AttributeError, OverflowError:
        raise InputError(f"{path} is damaged; {_REMEDY}.") from None


def _trained(facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> Trained | Outdated:
    if facts["format"] < FORMAT:
        return Outdated(_box(facts), json.dumps({key: facts[key] for key in ("ranges", "error")}))
    expansion = None
    if background := facts.get("background"):
        expansion = Expansion(_box(background), Piece(**arrays["background"]), int(background["level"]))
    return Trained(_box(facts), Piece(**arrays["yields"]), expansion)


def _box_facts(box: Box) -> dict[str, Any]:
    return {"ranges": box.ranges, "logarithmic": box.logarithmic, "inputs": box.inputs, "gentle": box.gentle}


def _box(facts: Mapping[str, Any]) -> Box:
    limits = np.array(list(facts["ranges"].values()), dtype=float).reshape(len(facts["logarithmic"]), 2)
    return Box(
        tuple(facts["ranges"]), tuple(facts["logarithmic"]), tuple(facts["inputs"]), limits, bool(facts["gentle"])
    )
