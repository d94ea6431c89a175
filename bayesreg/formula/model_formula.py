"""A model's formulas: one for each response, and others for its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Self
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from bayesreg import arguments
from bayesreg.errors import ArgumentError, FormulaError
from bayesreg.formula.calls import is_call
from bayesreg.formula.printing import number_text
from bayesreg.formula.sides import split
from bayesreg.formula.syntax import Chain, Name, Node


class Formulas(Struct, frozen=True, omit_defaults=True):
    """Of one response."""

    main: str
    parts: dict[str, str] = {}
    """The right-hand side of each distributional or non-linear parameter that has one."""
    fixed: dict[str, float] = {}
    center: bool = True
    cmc: bool = True
    nonlinear: tuple[str, ...] = ()
    """The parameters whose right-hand side is arithmetic, with "mu" for the main formula."""
    switches: dict[str, dict[str, bool]] = {}
    """The `center` and `cmc` that `lf` set, by parameter."""

    @property
    def lines(self) -> list[str]:
        return [
            self.main,
            *(f"{dpar} ~ {right}" for dpar, right in self.parts.items()),
            *(f"{dpar} = {number_text(value)}" for dpar, value in self.fixed.items()),
        ]


@dataclass(frozen=True)
class Further:
    """What `lf` and `nlf` return: formulas for parameters, to pass to `bf` or to add to it."""

    formulas: Formulas


@dataclass(frozen=True)
class Rescor:
    """What `set_rescor` returns."""

    is_estimated: bool


class Formula(str):
    """What `bf` returns. As a string it has a line for each formula."""

    formulas: Formulas
    family: object
    unset_options: frozenset[str]
    """Those of `nl`, `center` and `cmc` that an update takes from the earlier formula."""

    def __new__(
        cls, formulas: Formulas, family: object = None, unset_options: frozenset[str] = frozenset()
    ) -> Self:
        self = super().__new__(cls, "\n".join(formulas.lines))
        self.formulas, self.family, self.unset_options = formulas, family, unset_options
        return self

    def __add__(self, other: object) -> Formula | Multivariate:
        return bf(self, other) if isinstance(other, Further) else _added(self, other)

    def __getnewargs__(self) -> tuple[Formulas, object]:  # type: ignore[override]
        return self.formulas, self.family


class Multivariate(str):
    """What `mvbf` returns."""

    responses: tuple[Formula, ...]
    rescor: bool | None

    def __new__(cls, responses: tuple[Formula, ...], rescor: bool | None = None) -> Self:
        self = super().__new__(cls, "\n".join(responses))
        self.responses, self.rescor = responses, rescor
        return self

    def __add__(self, other: object) -> Multivariate:
        return _added(self, other)

    def __getnewargs__(self) -> tuple[object, ...]:  # type: ignore[override]
        return self.responses, self.rescor


def bf(
    formula: str,
    *parts: str | Further,
    family: object = None,
    nl: bool | None = None,
    center: bool | None = None,
    cmc: bool | None = None,
    **parameters: float | str,
) -> Formula:
    """A formula for the response, with formulas or fixed values for other parameters.

    For example `bf("y ~ x", "sigma ~ z", nu=4, family="student")`, or
    `bf("y ~ a * exp(-b * x)", "a + b ~ 1", nl=True)`.

    Parameters
    ----------
    parts
        Such as `"sigma ~ z"`, `"sigma + nu ~ z"` for several with the same terms, or what `lf` and
        `nlf` return.
    nl
        True reads the first formula as arithmetic on columns and on the parameters in `parts`.
    center
        False makes the intercept of the first formula an ordinary coefficient of class `b`.
    cmc
        False keeps `0 + factor` from giving the first level a column, in the first formula.
    parameters
        A number fixes that parameter.
    """
    base = as_formulas(formula)
    further = [part if isinstance(part, Further) else lf(part) for part in parts]
    fixed: dict[str, float] = {}
    for name, value in parameters.items():
        if isinstance(value, str) and value.lstrip().startswith("~"):
            further.append(lf(f"{name} {value}"))
        elif name in ("loop", "sparse", "decomp"):
            raise ArgumentError(f"{name} only has a meaning for brms and Stan. Delete it.")
        elif isinstance(value, Real) and not isinstance(value, bool):
            fixed[normalize("NFC", name)] = float(value)
        else:
            raise arguments.invalid(f"{name}, as a distributional parameter,", "a number", value)
    each = [part.formulas for part in further]
    _refuse_repeats([*(name for own in each for name in own.parts), *fixed])
    is_nonlinear = "mu" in base.nonlinear if nl is None else arguments.flag("nl", nl)
    new = Formulas(
        base.main,
        {name: right for own in each for name, right in own.parts.items()},
        fixed,
        base.center if center is None else arguments.flag("center", center),
        base.cmc if cmc is None else arguments.flag("cmc", cmc),
        (*["mu"] * is_nonlinear, *(name for own in each for name in own.nonlinear)),
        {name: switches for own in each for name, switches in own.switches.items()},
    )
    options = {"nl": nl, "center": center, "cmc": cmc}
    return Formula(
        over(new, base),
        getattr(formula, "family", None) if family is None else family,
        frozenset(name for name in get_unset_options(formula) if options[name] is None),
    )


def get_unset_options(formula: object) -> frozenset[str]:
    """Return those of `nl`, `center` and `cmc` that `formula` does not set. A string sets none."""
    if isinstance(formula, Formula):
        return formula.unset_options
    return frozenset({"nl", "center", "cmc"})


def lf(*formulas: str, center: bool | None = None, cmc: bool | None = None) -> Further:
    """Linear formulas for distributional or non-linear parameters, such as `lf("a + b ~ x")`.

    `center` and `cmc` are as in `bf`. By default a non-linear parameter's formula is not centred, so
    its intercept is a coefficient of class `b`.
    """
    rights = [
        pair
        for text in formulas
        for pair in _by_parameter(arguments.text("each further formula", text))
    ]
    _refuse_repeats([name for name, _ in rights])
    given = {"center": center, "cmc": cmc}
    stated = {name: arguments.flag(name, x) for name, x in given.items() if x is not None}
    switches = {name: stated for name, _ in rights if stated}
    return Further(Formulas("", dict(rights), switches=switches))


def nlf(formula: str, *parts: str) -> Further:
    """A non-linear formula for a parameter, and linear ones for the parameters in it.

    For example `nlf("sigma ~ a * exp(b * x)", "a + b ~ 1")`. The parameter's link still applies.
    """
    names = tuple(lf(formula).formulas.parts)
    return Further(replace(lf(formula, *parts).formulas, nonlinear=names))


def mvbf(*formulas: str, rescor: bool | None = None) -> Multivariate:
    """The formulas of several responses, each a string or what `bf` returns.

    `rescor` says whether their residuals are correlated. By default they are if all are gaussian or
    all are student.
    """
    each = [as_multivariate(formula) for formula in formulas]
    responses = tuple(response for own in each for response in own.responses)
    if len(responses) < 2:
        raise FormulaError("mvbf() needs the formulas of two or more responses.")
    if rescor is None:
        return Multivariate(responses, next((x.rescor for x in each if x.rescor is not None), None))
    return Multivariate(responses, arguments.flag("rescor", rescor))


def set_rescor(rescor: bool = True) -> Rescor:
    """For `bf(...) + bf(...) + set_rescor(False)`, which is `mvbf(..., rescor=False)`."""
    return Rescor(arguments.flag("rescor", rescor))


def as_multivariate(formula: object) -> Multivariate:
    """With a formula for each response in any `mvbind()`. There may be just one."""
    if isinstance(formula, Multivariate):
        return formula
    formulas, family = as_formulas(formula), getattr(formula, "family", None)
    if (response := response_of(formulas)) is None or not is_call(response, "mvbind"):
        return Multivariate((Formula(formulas, family),))
    if not response.children:
        raise response.error("mvbind() needs responses.")
    before, after = formulas.main[: response.span.start], formulas.main[response.span.end :]
    mains = (before + each.span.text + after for each in response.children)
    return Multivariate(tuple(Formula(replace(formulas, main=main), family) for main in mains))


def response_of(formulas: Formulas) -> Node | None:
    """The left side without its additions."""
    left, _ = split(formulas.main)
    return left.operands[0] if isinstance(left, Chain) and left.operators == ("|",) else left


def as_formulas(formula: object) -> Formulas:
    if isinstance(formula, Formula):
        return formula.formulas
    if isinstance(formula, Multivariate):
        raise FormulaError("this takes the formula of one response, not those of mvbf().")
    return Formulas(_one_line(arguments.text("formula", formula)))


def over(new: Formulas, old: Formulas) -> Formulas:
    """`new`, with what `old` says about the parameters that it leaves out."""
    parts = {dpar: right for dpar, right in old.parts.items() if dpar not in new.fixed}
    fixed = {dpar: value for dpar, value in old.fixed.items() if dpar not in new.parts}
    kept = parts.keys() - new.parts.keys()
    return replace(
        new,
        parts=parts | new.parts,
        fixed=fixed | new.fixed,
        nonlinear=tuple(sorted({*new.nonlinear, *kept.intersection(old.nonlinear)})),
        switches={name: x for name, x in old.switches.items() if name in kept} | new.switches,
    )


def _added(formula: str, other: object) -> Multivariate:
    if isinstance(other, Rescor):
        return mvbf(formula, rescor=other.is_estimated)
    if isinstance(other, Formula | Multivariate):
        return mvbf(formula, other)
    raise FormulaError(
        "only bf(), set_rescor(), and to a single bf() also lf() or nlf(), can be added. Pass "
        'anything else to one bf("y ~ x", "sigma ~ z", family=...).'
    )


def _refuse_repeats(names: Sequence[str]) -> None:
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise FormulaError(f"{repeated} has more than one formula or value.")


def _by_parameter(text: str) -> list[tuple[str, str]]:
    left, right = split(normalize("NFC", text))
    is_sum = isinstance(left, Chain) and set(left.operators) == {"+"}
    names = left.children if left is not None and is_sum else (left,)
    if not all(isinstance(name, Name) for name in names):
        raise (left or right).error(
            "a further formula has a parameter on its left, as in sigma ~ x."
        )
    return [(name.name, _one_line(right.span.text)) for name in names if isinstance(name, Name)]


def _one_line(text: str) -> str:
    return " ".join(line.strip() for line in normalize("NFC", text).strip().splitlines())
