"""The left-hand side of a formula: the response, and the additions after its bar."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from bayesreg.design import values as v
from bayesreg.design.evaluation import evaluate, reported
from bayesreg.design.grouping import refuse_repeats
from bayesreg.design.levels import match_levels, parse_number
from bayesreg.design.table import Table
from bayesreg.design.values import Factor, Floats, Logical
from bayesreg.errors import DataError, DataWarning, listing, warn
from bayesreg.families.registry import Family
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse
from bayesreg.formula.syntax import Call, Node
from bayesreg.specification import additions
from bayesreg.specification.additions import INTERVAL, RIGHT, Left

MAX_CATEGORIES = 200
PART = "part"
_ROUNDED_SUM = 1e-6


class Response(Struct, frozen=True, omit_defaults=True):
    expression: str
    additions: dict[str, str] = {}
    """The expression for each of trials, weights, se, rate, cens, y2, lb and ub that is given."""
    weight_scale: float = 1.0
    categories: tuple[str, ...] = ()
    reference: int = 0
    """The category with the code 0. The others follow in their order."""
    is_imputed: bool = False
    """Whether it may be missing."""

    @property
    def codes(self) -> Floats:
        """Of each category."""
        position = np.arange(len(self.categories))
        return np.where(position == self.reference, 0.0, position + (position < self.reference))

    def expressions(self, names: Collection[str]) -> list[str]:
        """Of those among y and the additions that this model has."""
        stated = {"y": self.expression, **self.additions}
        return [text for name, text in stated.items() if name in names]

    def data(self, table: Table, family: Family, names: Collection[str]) -> dict[str, Floats]:
        """The checked values of those among y and the additions that this model has."""
        nodes = {name: parse(text) for name, text in self.additions.items() if name in names}
        data = additions.values_of(nodes, table)
        if "weights" in data:
            data["weights"] = data["weights"] * self.weight_scale
        if "y" in names:
            node = parse(self.expression)
            if family.definition.is_composition:
                return data | self._parts(node, table, family, data)
            if self.categories:
                data["y"] = self._codes(node, table)
            elif self.is_imputed:
                y = data["y"] = table.with_gaps(node)
                _refuse_outside(node, y, table, family, among=~np.isnan(y))
            else:
                data["y"] = _numbers(node, table, family, data)
            additions.check_against_response(node, nodes, data, table)
        return data

    def whole(self, data: Mapping[str, Floats]) -> Floats:
        """The response in `data`. That of a composition is rows x categories."""
        if f"{PART}1" not in data:
            return data["y"]
        return np.column_stack([data[name] for name in self._part_names])

    @property
    def _part_names(self) -> list[str]:
        """The reference category's column is y, and the others are part1, part2 and so on."""
        return [f"{PART}{code:g}" if code else "y" for code in self.codes]

    def _parts(
        self, node: Node, table: Table, family: Family, data: dict[str, Floats]
    ) -> dict[str, Floats]:
        columns = np.array([table.numbers(each, "the response") for each in node.children])
        for each, column in zip(node.children, columns, strict=True):
            _refuse_outside(each, column, table, family)
        whole = "the trials" if "trials" in data else "1"
        is_off = np.abs(columns.sum(axis=0) - data.get("trials", 1)) > _ROUNDED_SUM
        table.refuse(node, is_off, f"does not add up to {whole}")
        return dict(zip(self._part_names, columns, strict=True))

    def _codes(self, node: Node, table: Table) -> Floats:
        with reported(node, f"the response {self.expression}"):
            return self.codes[v.factor(table.variable(node)).recoded(self.categories).codes]


def learn_response(left: Left, family: Family, table: Table) -> Response:
    texts = {name: deparse(node) for name, node in left.additions.items()}
    response = Response(deparse(left.response), texts, is_imputed=left.is_imputed)
    if family.definition.categories:
        categories = _categories(left.response, family, table)
        # Arrow's dictionary_encode() gives this order whenever the first row is true.
        if family.definition.categories == "binary" and [*map(parse_number, categories)] == [1, 0]:
            warn(
                f"The response {response.expression} has the levels {listing(categories)} in this "
                f"order, so the model estimates the probability of {categories[1]}. For that of "
                f"{categories[0]}, make it a plain column, not a category or an Arrow dictionary.",
                DataWarning,
            )
        reference = family.refcat or categories[0]
        if (index := match_levels([reference], categories)[0]) < 0:
            raise DataError(f"refcat must be one of {listing(categories)}, not {reference!r}.")
        response = replace(response, categories=categories, reference=index)
    if left.scales_weights:
        weights = response.data(table, family, ["weights"])["weights"]
        response = replace(response, weight_scale=1 / float(weights.mean() or 1))
    return response


def _categories(node: Node, family: Family, table: Table) -> tuple[str, ...]:
    kind, text = family.definition.categories, deparse(node)
    if family.definition.is_composition:
        assert isinstance(node, Call)
        pairs = zip(node.keywords, node.arguments, strict=True)
        names = tuple(keyword or deparse(each, quote=False) for keyword, each in pairs)
        refuse_repeats(names, "different columns of the response")
        return names
    value = table.variable(node)
    with reported(node, f"the response {text}"):
        factor = v.factor(value)
        levels = factor.used_levels if kind == "binary" else factor.model_levels
        if kind == "binary" and isinstance(value, Factor | Logical) and len(factor.levels) == 2:
            return factor.levels
        if isinstance(value, Factor | Logical):
            if kind == "ordinal" and not v.factor(value).ordered:
                raise v.UnsuitableData(
                    f"has no order, but the {family.family} family needs one. Make it an ordered "
                    f"category, or write ordered({text}, levels = c(...))."
                )
        elif kind == "binary" and (len(levels) != 2 or set(levels) <= {"0", "1"}):
            _refuse_outside(node, v.numbers(value), table, family)
            levels = "0", "1"
        elif kind == "ordinal":
            _refuse_outside(node, v.numbers(value), table, family)
            levels = tuple(
                str(k + 1) for k in range(int(min(v.numbers(value).max(), MAX_CATEGORIES + 1)))
            )
        most = 2 if kind == "binary" else MAX_CATEGORIES
        if not 2 <= len(levels) <= most:
            allowed = "two" if kind == "binary" else f"from 2 to {most}"
            raise v.UnsuitableData(
                f"has the levels {listing(levels)}, but the {family.family} family needs {allowed}."
            )
    return levels


def _numbers(node: Node, table: Table, family: Family, data: dict[str, Floats]) -> Floats:
    if isinstance(evaluate(node, table), Logical) and "trials" not in data:
        raise node.error(
            f'the response {deparse(node)} is true or false. Use family="bernoulli".', DataError
        )
    y = table.numbers(node, "the response")
    # "After 0" says something even where 0 itself cannot be observed.
    at_edge = np.isin(data.get("cens", 0), (RIGHT, INTERVAL)) & (
        y == family.definition.support.lower
    )
    _refuse_outside(node, y, table, family, y > data.get("trials", np.inf), ~at_edge)
    return y


def _refuse_outside(
    node: Node, y: Floats, table: Table, family: Family, also: object = False, among: object = True
) -> None:
    support = family.definition.support
    rule = f"The {family.family} family needs {support.rule}."
    table.refuse(
        node, (support.excludes(y) | np.asarray(also)) & np.asarray(among), "is not allowed", rule
    )
