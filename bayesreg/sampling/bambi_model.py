"""A model in Bambi's terms, with the same likelihood and priors.

Bambi never sees the user's formula, which it could read as another model. Each term is a call that
gives our columns, under an alias.
"""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayesreg.design.matrix import Design, Part
from bayesreg.design.table import Table, columns_in
from bayesreg.design.values import Floats
from bayesreg.errors import ArgumentError
from bayesreg.families import symbolic
from bayesreg.families.links import LINKS
from bayesreg.formula.printing import name_text
from bayesreg.model.numerical import inverse_link
from bayesreg.model.pymc_model import ordered_thresholds, random_variable
from bayesreg.sampling.bambi_families import COUNTERPARTS, obstacle
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Population, Scalar, Thresholds
from bayesreg.terms.population import total_offset

_SHARED_LINKS = ("identity", "log", "inverse", "logit")
_RESERVED = (
    *("Intercept", "mu", "p", "sigma", "nu", "alpha", "kappa", "lam", "psi", "threshold"),
    *("chain", "draw", "offset", "censored", "truncated", "weighted", "True", "False", "None"),
)


@dataclass(frozen=True)
class Piece:
    """One of Bambi's terms, or a parameter without a formula."""

    component: str
    term: str
    """As Bambi prints it, or empty."""
    alias: str
    positions: NDArray[np.intp]
    """Of our parameters, in the shape of Bambi's variable. For group effects, those of their SDs."""
    labels: tuple[str, ...] = ()
    group: Group | None = None


class Translation:
    def __init__(self, model: Specification, table: Table, keeps_names: bool) -> None:
        """Without `keeps_names`, no name of the user's reaches PyMC or nutpie."""
        self.model, self.table, self._keeps_names = model, table, keeps_names
        if model.extensions:
            raise ArgumentError(f"the translation to Bambi does not support {model.extensions[0]}.")
        self.response = model.observed(table)
        if reason := obstacle(model, self.response):
            raise ArgumentError(f"Bambi cannot express {reason}.")
        self.counterpart, self._taken = COUNTERPARTS[model.family.family], set(_RESERVED)
        self._columns = {name: self._fresh(name) for name in table.rows}
        self._functions: dict[str, Callable[..., Any]] = {}
        self.pieces: list[Piece] = []
        self.data = table.rows.rename(columns=self._columns).reset_index(drop=True)
        by_component: dict[str, list[Population]] = {}
        for term in model.populations:
            by_component.setdefault(self.counterpart.parameter(term.target.slot), []).append(term)
        self.parent = next(iter(by_component))
        left = {self.parent: self._left()}
        formulas = [
            f"{left.get(name, name)} ~ {self._right(name, x)}" for name, x in by_component.items()
        ]
        self.pieces += self._constants()
        is_centred = any(
            term.intercept_prior is not None and any(term.means) for term in model.populations
        )
        self.peer = _without_remarks(
            bambi.Formula(*formulas),
            self.data,
            family=self.counterpart.name,
            link={
                name: self._link(name, terms[0].target.slot) for name, terms in by_component.items()
            },
            priors=self._priors(),
            auto_scale=False,
            center_predictors=is_centred,
            extra_namespace=self._functions,
        )
        self.peer.set_alias(self._aliases())

    def name_of(self, piece: Piece) -> str:
        """Of its variable in Bambi's draws."""
        is_own = piece.component == self.parent or not piece.term
        return piece.alias if is_own else f"{piece.component}_{piece.alias}"

    def levels_of(self, piece: Piece) -> NDArray[np.intp]:
        """Our level at each of Bambi's."""
        assert piece.group is not None
        terms = self.peer.parameters[piece.component].group_specific_terms.values()
        theirs = next(x for x in terms if (x.alias or x.name) == self.name_of(piece)).group_index
        return piece.group.arrays(self.table)["level"][np.unique(theirs, return_index=True)[1]]

    def _fresh(self, wish: str) -> str:
        name = re.sub(r"__+", "_", re.sub(r"[^A-Za-z0-9_.]+", "_", wish)).strip("_")
        name = name if self._keeps_names and re.match(r"[A-Za-z]", name) else f"v{len(self._taken)}"
        while name in self._taken or re.fullmatch(r"term\d+|.*_dim", name):
            name += "_1"
        self._taken.add(name)
        return name

    def _column(self, wish: str, values: Any) -> str:
        """The user's own column if it holds these values, or else a new one."""
        name = self._columns.get(wish.strip("`"))
        if name is None or not np.array_equal(self.data[name], values):
            name = self._fresh(wish)
        self.data[name] = values
        return name

    def _left(self) -> str:
        model, data = self.model, self.response
        y: Any = data["y"].astype(int) if model.family.definition.support.is_discrete else data["y"]
        if model.family.definition.has_categories:
            labels = np.array(model.response.categories)[np.argsort(model.response.codes)]
            y = pd.Categorical.from_codes(data["y"].astype(int), labels, ordered=True)
            if y.value_counts().min() == 0:
                raise ArgumentError("Bambi cannot express a category that never occurs.")
        stated, text = model.response.additions, model.response.expression
        name = self._columns.get(text.strip("`")) or self._fresh(text)
        self.data[name] = y
        if "trials" in data:
            return f"p({name}, {self._column(stated['trials'], data['trials'].astype(int))})"
        if "weights" in data:
            return f"weighted({name}, {self._column(stated['weights'], data['weights'])})"
        if "cens" in data:
            status = np.array(["left", "none", "right"])[data["cens"].astype(int) + 1]
            return f"censored({name}, {self._column('status', status)})"
        bounds = [f"{end}={self._column(end, data[end])}" for end in ("lb", "ub") if end in data]
        return f"truncated({name}, {', '.join(bounds)})" if bounds else name

    def _call(self, columns: list[str], compute: Callable[[Table], Any]) -> str:
        name = f"term{len(self._functions)}"
        self._functions[name] = partial(_evaluated, self.model, columns, compute)
        return f"{name}({', '.join(self._columns[column] for column in columns)})"

    def _term(self, term: tuple[Part, ...], names: tuple[str, ...], pick: Any, shift: Any) -> str:
        texts = [part.expression for part in term]
        columns = columns_in(texts, self.table.rows.columns)
        compute = partial(_block, Design((term,), names), pick, shift)
        block = compute(self.table)
        if (block == block.flat[0]).all():
            raise ArgumentError(f"Bambi cannot express the constant column {names[0]!r}.")
        own = self.table.rows[columns[0]]
        is_plain = texts == [name_text(columns[0])] and own.dtype.kind in "if" and not np.any(shift)
        return self._columns[columns[0]] if is_plain else self._call(columns, compute)

    def _alias(self, term: tuple[Part, ...]) -> str:
        if not self._keeps_names:
            return self._fresh("")
        names = (self._columns.get(part.expression.strip("`"), part.expression) for part in term)
        return re.sub(r"[,/]|__+", "_", ":".join(names))

    def _right(self, component: str, populations: list[Population]) -> str:
        """A categorical family has a population for each category, all with the same design."""
        first, model = populations[0], self.model
        kind = model.family.definition.categories if component == self.parent else ""
        positions = np.column_stack([model.positions(each.parameters) for each in populations])
        positions = positions if kind == "nominal" else positions[:, 0]
        texts = ["1" if () in first.design.terms or kind == "ordinal" else "0"]
        for term, own in _spans(first.design):
            if term:
                # Bambi centres only for an intercept, and thresholds need it too.
                shift = np.array(first.means[own]) * (kind == "ordinal")
                texts.append(self._term(term, first.design.names[own], slice(None), shift))
            text, alias = (texts[-1], self._alias(term)) if term else ("Intercept", "Intercept")
            is_single = own.stop - own.start == 1
            labels = term[0].coding.labels if len(term) == 1 else first.design.names[own]
            self.pieces.append(
                Piece(component, text, alias, positions[own.start if is_single else own], labels)
            )
        if first.offsets:
            columns = columns_in(first.offsets, self.table.rows.columns)
            texts.append(f"offset({self._call(columns, partial(_offset, first.offsets))})")
        for group in model.groups:
            texts += self._varying(component, group, populations, kind == "nominal")
        return " + ".join(texts)

    def _varying(
        self, component: str, group: Group, populations: list[Population], is_nominal: bool
    ) -> Iterator[str]:
        """A term for each coefficient, since each has an SD of its own."""
        slots, sds = (
            [each.target.slot for each in populations],
            self.model.positions(group.parameters),
        )
        positions = iter(np.column_stack([sds[group.positions(slot)] for slot in slots]))
        factor = name = "_".join(self._columns[column] for column in group.columns)
        if len(group.columns) > 1:
            factor = self._call(list(group.columns), partial(_labels, group))
        for part in (part for part in group.parts if part.target.slot == slots[0]):
            for term, own in _spans(part.design):
                for j, coef in enumerate(names := part.design.names[own]):
                    text = self._term(term, names, [j], 0.0) if term else "1"
                    alias = (
                        text
                        if text in ("1", *self._columns.values())
                        else self._alias((Part(coef),))
                    )
                    place = next(positions)
                    self.pieces.append(
                        Piece(
                            component,
                            f"{text}|{factor}",
                            f"{alias}|{name}",
                            place if is_nominal else place[0],
                            group=group,
                        )
                    )
                    yield f"({'0 + ' * bool(term)}{text}|{factor})"

    def _constants(self) -> Iterator[Piece]:
        for term in self.model.terms:
            if isinstance(term, Thresholds) or (isinstance(term, Scalar) and term.dpar != "disc"):
                name, own = (
                    self.counterpart.parameter(term.slots[0]),
                    self.model.positions(term.parameters),
                )
                yield Piece(name, "", name, own if isinstance(term, Thresholds) else own[0])

    def _link(self, component: str, slot: str) -> Any:
        link = self.model.family.link_of(slot)
        if self.model.family.definition.categories == "nominal":
            return "softmax"
        if component != "psi" and link in _SHARED_LINKS:
            return bambi.Link(link)
        is_complement = component == "psi"
        return bambi.Link(
            f"{link} of 1 - psi" if is_complement else link,
            link=lambda y: LINKS[link].forward(1 - y if is_complement else y),
            linkinv=lambda x: _perhaps_complement(inverse_link(link, x), is_complement),
            linkinv_backend=lambda x: _perhaps_complement(
                LINKS[link].inverse(symbolic, x).value, is_complement
            ),
        )

    def _priors(self) -> dict[str, Any]:
        priors: dict[str, Any] = {}
        shifts = self._compute_intercept_shifts()
        for piece in self.pieces:
            densities = dict.fromkeys(
                self.model.joint_prior.densities[j] for j in piece.positions.flat
            )
            variable = _Variable(self.model, piece, shifts)
            prior = bambi.Prior("; ".join(map(str, densities)), dist=variable)
            if piece.group is not None:
                prior = bambi.Prior("Normal", mu=0, sigma=prior)
            if piece.term:
                priors.setdefault(piece.component, {})[piece.term] = prior
            else:
                priors[piece.component] = prior
        return priors

    def _compute_intercept_shifts(self) -> dict[int, dict[int, float]]:
        """Return, by the position of each intercept, the multiple of each slope that Bambi's adds.

        Bambi centres the columns at their unweighted means, and we at the weighted ones.
        """
        shifts = {}
        is_weighted = self.model.outcome.count_row_observations(self.table) is not None
        for term in self.model.populations:
            if is_weighted and term.intercept_prior is not None:
                intercept, *slopes = self.model.positions(term.parameters).tolist()
                differences = term.arrays(self.table)["X"].mean(axis=0)[1:].tolist()
                shifts[intercept] = dict(zip(slopes, differences, strict=True))
        return shifts

    def _aliases(self) -> dict[str, Any]:
        by_component: dict[str, dict[str, str]] = {}
        for piece in self.pieces:
            if piece.term and piece.term != piece.alias:
                by_component.setdefault(piece.component, {})[piece.term] = self.name_of(piece)
        return (
            by_component
            if len(self.peer.conditional_parameters) > 1
            else by_component.get(self.parent, {})
        )


def _without_remarks(*arguments: Any, **options: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The intercept is omitted")
        return bambi.Model(*arguments, **options)


def variable_of(position: int) -> str:
    """The name of the random variable behind one of our parameters."""
    return f"parameter{position}"


@dataclass(frozen=True)
class _Variable:
    """What Bambi calls to make a prior's random variable."""

    model: Specification
    piece: Piece
    intercept_shifts: dict[int, dict[int, float]]

    def __deepcopy__(self, memo: object) -> _Variable:
        return self

    def __call__(self, name: str, dims: Any = None) -> Any:
        model, positions = self.model, self.piece.positions
        if self.piece.component == "threshold" and model.ordered.size:
            return ordered_thresholds(name, model.joint_prior[positions], [dims])
        cells = [self._build_cell(int(position)) for position in positions.flat]
        value = pt.stack(cells).reshape(np.shape(positions))
        is_complement = self.piece.component == "psi" and not self.piece.term
        return pm.Deterministic(name, _perhaps_complement(value, is_complement), dims=dims or None)

    def _build_cell(self, position: int) -> Any:
        shifts = self.intercept_shifts.get(position, {}).items()
        slopes = (factor * self._get_or_create_variable(slope) for slope, factor in shifts)
        return sum(slopes, self._get_or_create_variable(position))

    def _get_or_create_variable(self, position: int) -> Any:
        name, variables = variable_of(position), pm.modelcontext(None).named_vars
        if name in variables:
            return variables[name]
        return random_variable(name, self.model.joint_prior.densities[position])


def _perhaps_complement(value: Any, is_complement: bool) -> Any:
    return 1 - value if is_complement else value


def _spans(design: Design) -> Iterator[tuple[tuple[Part, ...], slice]]:
    widths = (prod(len(part.coding.labels) for part in term) for term in design.terms)
    for term, ends in zip(design.terms, pairwise([0, *accumulate(widths)]), strict=True):
        yield term, slice(*ends)


def _evaluated(
    model: Specification, columns: list[str], compute: Callable[[Table], Any], *values: Any
) -> Any:
    frame = pd.DataFrame({name: np.asarray(own) for name, own in zip(columns, values, strict=True)})
    return compute(model.table(frame.infer_objects()))


def _block(design: Design, pick: Any, shift: Any, table: Table) -> Floats:
    block = design.matrix(table)[:, pick] - shift
    return block[:, 0] if block.shape[1] == 1 else block


def _offset(texts: tuple[str, ...], table: Table) -> pd.Series[float]:
    return pd.Series(total_offset(texts, table))


def _labels(group: Group, table: Table) -> pd.Series[str]:
    labels = group.labels_in(table)
    return pd.Series(np.array(labels.levels, object)[labels.codes], dtype=object)
