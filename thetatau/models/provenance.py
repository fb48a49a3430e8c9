"""Which description a PyMC model was built from, and whether it has been edited since.

Edits are found in the graph itself: a mark on the model would survive `pm.Potential` and be
lost by `copy`.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort

from .description import Description


class Provenance(NamedTuple):
    description: Description | None
    edited: bool


def stamp(model: pm.Model, description: Description) -> None:
    """Tag the variables, because tags are the one thing that every copy of a model keeps."""
    mark = (description, _fingerprint(model))
    for variable in model.basic_RVs:
        variable.tag.thetatau = mark


def trace(model: pm.Model) -> Provenance:
    for variable in model.named_vars.values():
        if (mark := getattr(variable.tag, "thetatau", None)) is not None:
            return Provenance(mark[0], mark[1] != _fingerprint(model))
    return Provenance(None, True)


def _digest(*parts: Any) -> str:
    return hashlib.sha1(repr(parts).encode(), usedforsecurity=False).hexdigest()


def _leaf(variable: Any) -> str:
    """Constants and data count by their values; random generators and the like do not."""
    value = None
    if isinstance(variable, Constant):
        value = variable.data
    elif isinstance(variable, SharedVariable):
        value = variable.get_value(borrow=True)
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return str(variable.type)
    array = np.ascontiguousarray(value)
    content = hashlib.sha1(array.data, usedforsecurity=False).hexdigest()
    return _digest(array.shape, array.dtype.str, content)


def _fingerprint(model: pm.Model) -> str:
    observed = [model.rvs_to_values[variable] for variable in model.observed_RVs]
    known: dict[Any, str] = {}

    def of(variable: Any) -> str:
        if variable not in known:
            known[variable] = _leaf(variable)
        return known[variable]

    for node in toposort([*model.named_vars.values(), *observed]):
        inputs = [of(variable) for variable in node.inputs]
        if type(node.op).__name__ in ("ViewOp", "DeepCopyOp"):  # copies add and remove these
            known[node.outputs[0]] = inputs[0]
            continue
        for position, output in enumerate(node.outputs):
            is_random = output in model.rvs_to_values
            known[output] = _digest(str(node.op), inputs, position, is_random and output.name)
    roles = (model.free_RVs, model.observed_RVs, model.potentials, model.deterministics)
    return _digest(
        [sorted((variable.name, of(variable)) for variable in role) for role in roles],
        sorted(map(of, observed)),
        sorted((v.name, type(model.rvs_to_transforms[v]).__name__) for v in model.free_RVs),
    )
