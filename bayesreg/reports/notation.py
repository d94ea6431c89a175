"""A model in mathematical notation, as MathML, which browsers typeset without scripts."""

import math
from collections.abc import Iterable, Iterator
from html import escape
from itertools import groupby, product

from bayesreg.design.matrix import Design, Part
from bayesreg.display import html_text
from bayesreg.formula.parser import parse
from bayesreg.formula.printing import deparse, number_text
from bayesreg.priors.density import CONSTANT, Density
from bayesreg.priors.keys import Key
from bayesreg.specification.specification import Specification
from bayesreg.terms import Group, Population, Scalar, Thresholds

type Line = tuple[list[str], str, list[str]]
"""The left side, the relation and the right side. A line may break between a side's pieces."""

_GREEK = {"mu": "μ", "sigma": "σ", "nu": "ν", "phi": "ϕ", "alpha": "α", "beta": "β", "kappa": "κ"}  # noqa: RUF001
_ROW, _FOLLOWS, _PLUS = "<mi>i</mi>", "∼", '<mo form="infix">+</mo>'  # noqa: RUF001
_SPACE = '<mspace width="0.2em"/>'
_ADDITIONS = {
    "weights": "Each row's log-likelihood is multiplied by {}.",
    "se": "Each row has the known standard error {}. Its variance adds to that of any sigma.",
    "rate": "The mean is multiplied by {}, and so is any shape.",
    "cens": "Rows are censored as {} says.",
    "lb": "The distribution is truncated below at {}.",
    "ub": "The distribution is truncated above at {}.",
}


def model_notation(model: Specification) -> str:
    """Nothing for a model whose equations would leave some of its terms out."""
    if model.extensions:
        return ""
    lines = [_likelihood(model), *(_predictor(model, term) for term in model.populations)]
    lines += [_distribution(group) for group in model.groups]
    lines += _priors(model)
    cells = (
        f"<div>{' '.join(map(_math, left))}</div><div>{_math(f'<mo>{relation}</mo>')}</div>"
        f"<div>{' '.join(map(_math, right))}</div>"
        for left, relation, right in lines
    )
    notes = html_text(" ".join(_notes(model)))
    return "\n".join(['<div class="notation">', *cells, "</div>", notes])


def _math(content: str) -> str:
    return f"<math>{content}</math>"


def _text(text: str) -> str:
    return f"<mtext>{escape(text)}</mtext>"


def _below(base: str, *indices: str) -> str:
    return f"<msub>{base}<mrow>{'<mo>,</mo>'.join(indices)}</mrow></msub>"


def _call(name: str, arguments: Iterable[str], brackets: str = "()") -> str:
    opening, closing = (f'<mo stretchy="false">{each}</mo>' for each in brackets)
    return f"{_text(name)}{opening}{'<mo>,</mo>'.join(arguments)}{closing}"


def _number(value: float) -> str:
    return f"<mn>{number_text(value, 4).replace('-', '−').replace('Inf', '∞')}</mn>"  # noqa: RUF001


def _symbol(dpar: str, *indices: str) -> str:
    base = f"<mi>{_GREEK[dpar]}</mi>" if dpar in _GREEK else _text(dpar)
    return _below(base, *indices) if indices else base


def _parameter(key: Key) -> str:
    if key.class_ in ("b", "sd"):
        base = "<mi>b</mi>" if key.class_ == "b" else _text("sd")
        return _below(base, *map(_text, filter(None, (key.group, key.effect))))
    return _symbol(key.label)


def _column(expression: str, form: str = "{}", label: str = "") -> str:
    return _below(_text(form.format(deparse(parse(expression), quote=False), label)), _ROW)


def _likelihood(model: Specification) -> Line:
    family, response = model.family, model.response
    given = {term.target.dpar: _symbol(term.target.dpar, _ROW) for term in model.populations}
    given |= {
        x.dpar: _symbol(x.dpar) for x in model.terms if isinstance(x, Scalar) and x.is_reported
    }
    order = [each.name for each in family.definition.auxiliary]
    arguments = [
        given[x] for x in sorted(given, key=lambda x: order.index(x) + 1 if x in order else 0)
    ]
    for term in model.terms:
        if isinstance(term, Thresholds):
            arguments.append(_below("<mi>b</mi>", _text(f"Intercept[1…{term.count}]")))
    arguments = [*map(_column, response.expressions(["trials"])), *arguments]
    name = f"{family.family}_{family.link}" if family.definition.has_categories else family.family
    return (
        [_column(response.expression)],
        _FOLLOWS,
        [_call("normal" if name == "gaussian" else name, arguments)],
    )


def _columns(design: Design) -> Iterator[str]:
    """Each as a product of the data's own columns. Square brackets indicate a level."""

    def factors(part: Part) -> list[str]:
        is_level = part.levels and part.coding.matrix is None
        form = "[{} = {}]" if is_level else "{}{}"
        return [_SPACE + _column(part.expression, form, label) for label in part.coding.labels]

    for term in design.terms:  # the first variable varies fastest
        yield from ("".join(reversed(each)) for each in product(*map(factors, reversed(term))))


def _predictor(model: Specification, term: Population) -> Line:
    pairs = zip(term.coefficients, _columns(term.design), strict=True)
    pieces = [*(_parameter(key) + column for key, column in pairs), *map(_column, term.offsets)]
    for group in model.groups:
        level = _call(group.name, [_ROW], "[]")
        columns = [column for part in group.parts for column in _columns(part.design)]
        for j in group.positions(term.target.slot):
            pieces.append(_below("<mi>r</mi>", level, _text(group.effects[j])) + columns[j])
    left, link = _symbol(term.target.dpar, _ROW), model.family.link_of(term.target.slot)
    is_bare = model.family.definition.has_categories and term.target.slot.startswith("mu")
    first, *rest = pieces or [_number(0)]
    linked = left if link == "identity" or is_bare else _call(link, [left])
    return [linked], "=", [first, *(_PLUS + piece for piece in rest)]


def _distribution(group: Group) -> Line:
    left, name = _below("<mi>r</mi>", _call(group.name, ["<mi>j</mi>"], "[]")), _text(group.name)
    if len(group.parameters) == 1:
        return [left], _FOLLOWS, [_call("normal", [_number(0), _parameter(group.parameters[0])])]
    spreads = _call("diag", [_below(_text("sd"), name)])
    between = _below(_text("cor"), name) * bool(group.correlated.any())
    covariance = _SPACE.join([spreads, between, spreads])
    return [left], _FOLLOWS, [_call("multi_normal", [_number(0), covariance])]


def _priors(model: Specification) -> Iterator[Line]:
    hidden = {x.dpar for x in model.terms if isinstance(x, Scalar) and not x.is_reported}
    pairs = zip(model.parameters, model.joint_prior.densities, strict=True)
    listed = [(key, density) for key, density in pairs if key.label not in hidden]
    for (_, density), run in groupby(listed, lambda pair: (pair[0].class_, pair[1])):
        symbols = [_parameter(key) for key, _ in run]
        shown = symbols if len(symbols) <= 2 else [symbols[0], "<mi>…</mi>", symbols[-1]]
        yield (
            [*(f"{symbol}<mo>,</mo>" for symbol in shown[:-1]), shown[-1]],
            "=" if density.name == CONSTANT else _FOLLOWS,
            _density(density),
        )
    for group in model.groups:
        if group.correlated.any():
            eta = _number(model.correlations(group).eta)
            yield [_below(_text("cor"), _text(group.name))], _FOLLOWS, [_call("lkj", [eta])]


def _density(density: Density) -> list[str]:
    if density.name == CONSTANT:
        return [_number(density.arguments[0])]
    call = _call(density.name, map(_number, density.arguments)) if density.name else _text("flat")
    if math.isinf(density.lower) and math.isinf(density.upper):
        return [call]
    return [call, _call("on\N{NO-BREAK SPACE}", map(_number, (density.lower, density.upper)))]


def _notes(model: Specification) -> Iterator[str]:
    yield "Distributions have the parameters that brms gives them."
    if model.groups:
        yield f"Row i belongs to the level {model.groups[0].name}[i], and r is a level's effect."
    if any(key.class_ == "Intercept" for key in model.parameters):
        yield "The prior on Intercept applies with all predictors at their means."
    if model.family.definition.categories == "binary":
        yield f"The outcome that counts as 1 is {model.response.categories[1]}."
    for name, form in _ADDITIONS.items():
        yield from map(form.format, model.response.expressions([name]))
