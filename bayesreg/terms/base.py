"""What every kind of term provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import log, pi
from typing import Any, ClassVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bayesreg.design.matrix import Design
from bayesreg.design.table import Table
from bayesreg.design.values import Floats
from bayesreg.priors.density import GIVEN, Density
from bayesreg.priors.keys import Key
from bayesreg.priors.resolution import PriorRows
from bayesreg.priors.statements import Prior

type Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Variable:
    """Reported parameters that are stored as one array.

    `name` is ours, and so is safe in PyMC and netCDF. Users' names only label the coordinates.
    """

    name: str
    class_: str
    labels: list[str]
    """brms's name for each cell."""
    coordinates: dict[str, list[str]]
    """The dimensions after chain and draw."""
    keys: tuple[Key, ...] = ()

    @classmethod
    def of(cls, name: str, keys: Sequence[Key]) -> Variable:
        coordinates = {f"{name}_coef": [key.effect for key in keys]} if keys[0].coef else {}
        return cls(name, keys[0].class_, [key.label for key in keys], coordinates, tuple(keys))


class Target(Struct, frozen=True, omit_defaults=True):
    """A distributional or non-linear parameter of one response."""

    dpar: str
    slot: str
    """Its name in graphs and files, which holds none of the user's."""
    resp: str = ""
    nlpar: str = ""

    @property
    def name(self) -> str:
        return self.nlpar or self.dpar

    def key(self, class_: str, coef: str = "", group: str = "") -> Key:
        return Key(class_, coef, group, self.resp, self.dpar * (self.dpar != "mu"), self.nlpar)

    def variable(self, class_: str) -> str:
        return class_ if self.slot == "mu" else f"{class_}_{self.slot}"


@dataclass(frozen=True)
class Given:
    """What a term computes from. A kernel has no term itself, only these as symbols.

    Values of parameters, and rows of totals, run along the last axis.
    """

    values: Mapping[str, Any]
    """By the roles in `uses`."""
    arrays: Mapping[str, Any]
    """Its `arrays` and `constants`."""
    form: str
    xp: Any
    """NumPy or PyTensor."""
    needed: Sequence[Any] = ()
    """The totals of the slots in `needs`, and then in `adjusted_slots`."""
    generator: Any = None
    """For what is random in new rows."""

    def number(self, role: str, place: int = 0) -> Any:
        """One parameter, in a shape that combines with rows."""
        return self.values[role][..., place, None]

    def by_draw(self, function: Callable[[Given], Floats]) -> Floats:
        """For a function that needs a matrix for each draw. It is called on one at a time."""
        leading = next(iter(self.values.values())).shape[:-1]
        each = [
            function(replace(self, values={role: x[draw] for role, x in self.values.items()}))
            for draw in np.ndindex(leading)
        ]
        return np.reshape(each, (*leading, -1))


class Term(Struct, frozen=True, tag_field="kind", tag=str.lower, dict=True):
    """A part of a model, with its own parameters. Its fields are saved with the fit."""

    feature: ClassVar[str] = ""
    """How a refusal names it, unless every function knows it."""
    is_bound_to_rows: ClassVar[bool] = False
    """Whether it links the fit's rows, or has unknowns in them, so that they must stay together."""
    is_linear: ClassVar[bool] = False
    """Whether it contributes its array `X` times the parameters in the role "own"."""
    has_factor: ClassVar[bool] = False
    """Whether its scaled parameters are correlated under their prior."""

    # What it is made of

    @property
    def slots(self) -> tuple[str, ...]:
        """What it adds to."""
        return ()

    @property
    def needs(self) -> tuple[str, ...]:
        """The slots whose totals it reads."""
        return ()

    @property
    def adjusted_slots(self) -> tuple[str, ...]:
        """The slots that it also reads and adds to. Predicting them alone leaves it out."""
        return ()

    @property
    def form(self) -> str:
        """What else its graph depends on. It holds no names or data."""
        return ""

    @property
    def parameters(self) -> tuple[Key, ...]:
        """Its unknowns. Those that are in no `variables` are saved without a label."""
        return ()

    @property
    def uses(self) -> dict[str, tuple[Key, ...]]:
        """By role, the parameters that it computes from, which may be another term's."""
        return {"own": self.parameters}

    @property
    def variables(self) -> tuple[Variable, ...]:
        return ()

    # Its priors

    def default_priors(self) -> list[Prior]:
        return []

    @property
    def prior_keys(self) -> tuple[Key, ...]:
        """The row of the prior table behind each parameter."""
        return self.parameters

    @property
    def scaled(self) -> tuple[Key, ...]:
        """The parameters whose prior is `prior_of_scaled`."""
        return ()

    def densities(self, rows: PriorRows) -> list[Density]:
        """The parameters' independent priors."""
        scaled, pairs = set(self.scaled), zip(self.parameters, self.prior_keys, strict=True)
        return [Density(GIVEN) if key in scaled else rows.density(row) for key, row in pairs]

    def log_prior(self, values: Floats, each: Floats, rows: PriorRows) -> Floats:
        """Its part of brms's `lprior`, from its parameters and the log density of each."""
        return each.sum(axis=-1)

    # Its data

    @property
    def designs(self) -> list[Design]:
        return []

    @property
    def expressions(self) -> list[str]:
        """What `arrays` evaluates, and so which columns new data must have."""
        return [text for design in self.designs for text in design.expressions]

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns that it reads as labels alone."""
        return ()

    @property
    def optional(self) -> list[str]:
        """Further expressions, whose values may be missing."""
        return []

    @property
    def effects_of(self) -> list[list[str]]:
        """The expressions that act together in each of its population-level effects."""
        return []

    def arrays(self, table: Table) -> Arrays:
        """With rows along the first axis."""
        return {}

    @property
    def constants(self) -> Arrays:
        return {}

    # Its mathematics, for NumPy and PyTensor alike

    @staticmethod
    def contribution(p: Given) -> Any:
        """What it adds to each of its slots, or a list with one for each."""
        raise NotImplementedError

    @staticmethod
    def prior_of_scaled(p: Given) -> NormalPrior:
        raise NotImplementedError

    @staticmethod
    def log_density(p: Given) -> Any:
        """Whatever it adds to the density besides its priors."""
        return 0.0

    def report(self, p: Given) -> dict[str, Any]:
        """By name, those of `variables` that follow from the parameters alone."""
        return {}


@dataclass(frozen=True)
class NormalPrior:
    """`location + scale * z`, or with a lower-triangular `factor`, `factor @ z` for one draw."""

    scale: Any = None
    location: Any = 0.0
    factor: Any = None

    def at(self, standard: Any) -> Any:
        if self.factor is None:
            return self.location + self.scale * standard
        return self.factor @ standard


def normal_log_density(gap: Any, scale: Any, xp: Any) -> Any:
    return -((gap / scale) ** 2) / 2 - xp.log(scale) - log(2 * pi) / 2


def as_coefficient(key: Key) -> Key:
    """The row of class b that holds the prior of a special coefficient."""
    return key._replace(class_="b")


def coefficient_rows(rows: Sequence[Key]) -> list[Prior]:
    return [Prior(each) for key in rows for each in key.lineage]


def scale_rows(rows: Sequence[Key], prior: str) -> list[Prior]:
    """The most general row has the prior, and keeps the parameter above zero."""
    return [
        Prior(each) if each.coef or each.group else Prior(each, prior, "0")
        for key in rows
        for each in key.lineage
    ]


def alone_and_in_pairs(expressions: Sequence[str]) -> list[list[str]]:
    return [list(own) for size in (1, 2) for own in combinations(expressions, size)]


def add_to(totals: dict[str, Any], term: Any, p: Given) -> None:
    """Add the contribution of a term, or of its shape in a kernel, to the totals of its slots."""
    if term.slots:
        needed = [totals[slot] for slot in (*term.needs, *term.adjusted_slots)]
        slots = (*term.slots, *term.adjusted_slots)
        result = term.contribution(replace(p, needed=needed))
        contributions = result if isinstance(result, list) else [result] * len(slots)
        for slot, contribution in zip(slots, contributions, strict=True):
            totals[slot] = totals[slot] + contribution if slot in totals else contribution
