"""Read the terms that hold `mo()`, `me()` or `mi()`, and make what they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import cast

import numpy as np

from bayesreg.design import values as v
from bayesreg.design.matrix import Design, learn_design
from bayesreg.design.names import brms_name
from bayesreg.design.options import stated
from bayesreg.design.table import Table, Variable
from bayesreg.errors import DataError
from bayesreg.formula.algebra import Expansion, expand
from bayesreg.formula.calls import is_call, matched_arguments
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Call, Name, Node
from bayesreg.priors.keys import Key
from bayesreg.specification.outcome import Outcome
from bayesreg.terms import Measured, PartialCorrelations, Simplex, Special
from bayesreg.terms.base import Target
from bayesreg.terms.latent import RESPONSE
from bayesreg.terms.special import Monotonic

FUNCTIONS = {"mo": (("x", "id"), 1), "me": (("x", "sdx", "gr"), 2), "mi": (("x",), 1)}
"""The arguments of each, and how many it needs."""
MAX_STEPS = 200


def _options(node: Node) -> dict[str, Node]:
    if not (isinstance(node, Call) and node.bare_function in FUNCTIONS):
        return {}
    given = matched_arguments(node, *FUNCTIONS[node.bare_function])
    return stated(given) | {name: given[name] for name in given.keys() & {"x", "sdx"}}


def variables_of(node: Node) -> list[Node]:
    """What must not be missing."""
    if is_call(node, "mi"):
        return []
    options = _options(node)
    return [options[name] for name in ("x", "sdx") if name in options] or [node]


def labels_of(node: Node) -> list[Name]:
    if not isinstance(group := _options(node).get("gr"), Name | None):
        raise group.error("gr is a column.")
    return [group] if group else []


class _Ordinary:
    """A table in which the special functions are 1, so that R's rules code the other variables."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def variable(self, node: Node) -> Variable:
        is_special = is_call(node, *FUNCTIONS)
        return np.ones(self._table.size) if is_special else self._table.variable(node)


@dataclass
class Products:
    """It collects the terms that all formulas of a model share."""

    table: Table
    outcomes: Sequence[Outcome]
    simplexes: dict[Key, Simplex] = field(default_factory=dict)
    measured: dict[str, tuple[Node, str, str]] = field(default_factory=dict)
    """By expression: its node, standard errors and grouping column."""
    _numbers: Iterator[int] = field(default_factory=lambda: count(1))

    def make(self, terms: Sequence[tuple[Node, ...]], target: Target) -> Iterator[Special]:
        if not terms:
            return
        # As in brms, the names and contrasts are those of a formula with these terms alone.
        alone = expand(parse(Expansion(True, tuple(terms)).text))
        whole = learn_design(alone, cast(Table, _Ordinary(self.table))).without_constant()
        names = iter(whole.names)
        for nodes, parts in zip(alone.terms, whole.terms, strict=True):
            pairs = zip(nodes, parts, strict=True)
            ordinary = tuple(part for node, part in pairs if not is_call(node, *FUNCTIONS))
            width = int(np.prod([len(part.coding.labels) for part in ordinary]))
            design = Design((ordinary,), tuple(next(names) for _ in range(width)))
            latent = dict(self._latent(node, target) for node in nodes if is_call(node, "me", "mi"))
            for column, name in enumerate(design.names):
                calls = enumerate((node for node in nodes if is_call(node, "mo")), start=1)
                steps = tuple(self._monotonic(node, f"{name}{j}", target) for j, node in calls)
                yield Special(target, next(self._numbers), name, design, column, steps, latent)

    def _monotonic(self, call: Node, label: str, target: Target) -> Monotonic:
        options = _options(call)
        value = self.table.variable(node := options["x"])
        if isinstance(value, v.Factor) and value.ordered:
            levels, lowest, size = value.model_levels, 0.0, len(value.model_levels) - 1.0
        elif isinstance(value, np.ndarray) and (value == value.round()).all():
            levels, lowest, size = (), float(value.min()), float(np.ptp(value))
        else:
            raise node.error("mo() needs an ordered category or whole numbers.", DataError)
        if not 1 <= size <= MAX_STEPS:
            raise node.error(f"mo() needs from 1 to {MAX_STEPS} steps, not {size:g}.", DataError)
        row = target.key("simo", options["id"].span.text.strip("'\"") if "id" in options else label)
        keys = tuple(target.key("simo", f"{label}[{k + 1}]") for k in range(int(size)))
        name = target.variable(f"simo{len(self.simplexes) + 1}")
        simplex = self.simplexes.setdefault(row, Simplex(name, row, keys))
        if len(simplex.keys) != size:
            raise call.error("the terms with one id need the same number of steps.")
        return Monotonic(deparse(node), levels, lowest, simplex.parameters)

    def _latent(self, call: Node, target: Target) -> tuple[str, str]:
        options = _options(call)
        text = deparse(options["x"])
        if is_call(call, "me"):
            own = options["x"], deparse(options["sdx"]), "".join(x.name for x in labels_of(call))
            if self.measured.setdefault(text, own) != own:
                raise call.error(f"{text} has other standard errors or groups in another me().")
            return f"me{list(self.measured).index(text) + 1}", text
        for outcome in self.outcomes:
            if outcome.response.is_imputed and outcome.response.expression == text:
                if outcome.resp == target.resp:
                    raise call.error("a response cannot be its own predictor.")
                return RESPONSE + outcome.suffix, text
        raise call.error(
            f'{text} needs a model of its own. Add one with mvbf(..., "{text} | mi() ~ 1").'
        )

    def shared_terms(self) -> Iterator[Simplex | Measured | PartialCorrelations]:
        yield from self.simplexes.values()
        names = {
            x: "me" + brms_name(deparse(own[0], quote=False)) for x, own in self.measured.items()
        }
        for j, group in enumerate(dict.fromkeys(own[2] for own in self.measured.values())):
            texts = [text for text, own in self.measured.items() if own[2] == group]
            own_names = tuple(names[text] for text in texts)
            correlations = PartialCorrelations("corme", own_names, f"corme{j + 1}", group)
            yield from [correlations] * (len(texts) > 1)
            rows = map(str, range(1, self.table.size + 1))
            units = self.table.labels(group).used_levels if group else tuple(rows)
            for k, text in enumerate(texts):
                yield Measured(
                    list(names).index(text) + 1,
                    names[text],
                    text,
                    self.measured[text][1],
                    group,
                    units,
                    own_names[:k],
                    correlations.parameters,
                )
