"""The families by name, and how users choose one."""

from collections.abc import Sequence
from functools import cache
from string import digits

from msgspec import Struct

from bayesreg import arguments
from bayesreg.errors import ArgumentError, listing
from bayesreg.families import categorical, counts, inflated, mixtures, positive, real
from bayesreg.families.custom import Custom, definition_of
from bayesreg.families.definition import Definition
from bayesreg.formula.printing import value_text

FAMILIES = {
    "gaussian": real.GAUSSIAN,
    "student": real.STUDENT,
    "skew_normal": real.SKEW_NORMAL,
    "exgaussian": real.EXGAUSSIAN,
    "asym_laplace": real.ASYM_LAPLACE,
    "von_mises": real.VON_MISES,
    "lognormal": positive.LOGNORMAL,
    "shifted_lognormal": positive.SHIFTED_LOGNORMAL,
    "gamma": positive.GAMMA,
    "exponential": positive.EXPONENTIAL,
    "weibull": positive.WEIBULL,
    "inverse.gaussian": positive.INVERSE_GAUSSIAN,
    "beta": positive.BETA,
    "bernoulli": counts.BERNOULLI,
    "binomial": counts.BINOMIAL,
    "beta_binomial": counts.BETA_BINOMIAL,
    "poisson": counts.POISSON,
    "negbinomial": counts.NEGBINOMIAL,
    "geometric": counts.GEOMETRIC,
    "zero_inflated_poisson": inflated.ZERO_INFLATED_POISSON,
    "zero_inflated_negbinomial": inflated.ZERO_INFLATED_NEGBINOMIAL,
    "zero_inflated_binomial": inflated.ZERO_INFLATED_BINOMIAL,
    "zero_inflated_beta": inflated.ZERO_INFLATED_BETA,
    "zero_one_inflated_beta": inflated.ZERO_ONE_INFLATED_BETA,
    "hurdle_poisson": inflated.HURDLE_POISSON,
    "hurdle_negbinomial": inflated.HURDLE_NEGBINOMIAL,
    "hurdle_gamma": inflated.HURDLE_GAMMA,
    "hurdle_lognormal": inflated.HURDLE_LOGNORMAL,
    "cumulative": categorical.CUMULATIVE,
    "sratio": categorical.SRATIO,
    "cratio": categorical.CRATIO,
    "acat": categorical.ACAT,
    "categorical": categorical.CATEGORICAL,
    "multinomial": categorical.MULTINOMIAL,
    "dirichlet": categorical.DIRICHLET,
}
_MAX_COMPONENTS = 20
_ALIASES = {"normal": "gaussian", "inverse_gaussian": "inverse.gaussian"}


class Family(Struct, frozen=True, omit_defaults=True):
    """A response distribution with its links."""

    family: str
    link: str
    other_links: tuple[tuple[str, str], ...] = ()
    """By parameter, where they are not the default."""
    refcat: str | None = None
    custom: Custom | None = None
    components: tuple[Family, ...] = ()
    """Of a mixture."""
    is_ordered: bool = False
    """Whether the intercepts of the components increase."""

    @property
    def definition(self) -> Definition:
        if self.components:
            return _mixed(self.components)
        return definition_of(self.custom) if self.custom else FAMILIES[self.family]

    def part_of(self, dpar: str) -> tuple[Family, str]:
        """The component that a parameter belongs to, and its name there. Or else this family."""
        name = dpar.rstrip(digits)
        if not self.components or name in (dpar, mixtures.THETA):
            return self, dpar
        return self.components[int(dpar.removeprefix(name)) - 1], name

    def link_of(self, dpar: str) -> str:
        """The link that a parameter has if it is given a formula."""
        part, name = self.part_of(dpar)
        defaults = {each.name: each.links[0] for each in part.definition.auxiliary if each.links}
        return (defaults | dict(part.other_links)).get(name, part.link)

    @property
    def title(self) -> str:
        inner = ", ".join(each.family for each in self.components)
        return f"mixture({inner})" if inner else self.family

    def __repr__(self) -> str:
        if self.components:
            order = "mu" if self.is_ordered else "none"
            return f"mixture({', '.join(map(repr, self.components))}, order={order!r})"
        stated = {"link": self.link, **{f"link_{name}": link for name, link in self.other_links}}
        stated |= {} if self.refcat is None else {"refcat": self.refcat}
        return f"{self.family}({', '.join(f'{name}={value!r}' for name, value in stated.items())})"


@cache
def _mixed(components: tuple[Family, ...]) -> Definition:
    return mixtures.mixed([each.definition for each in components])


def mixture(
    *families: object, nmix: int | Sequence[int] = 1, order: str | bool | None = None
) -> Family:
    """A finite mixture of these families, each repeated `nmix` times.

    Component k has the parameters `mu1`, `sigma1` and so on, and the weight `theta1`. `order="mu"`
    makes the intercepts increase, so that the components cannot swap. That is the default if all are of
    one family, and otherwise it is `"none"`.
    """
    counts = list(nmix) if isinstance(nmix, Sequence) else [nmix] * len(families)
    if len(counts) != len(families):
        raise arguments.invalid("nmix", "a number, or one for each family", nmix)
    components = tuple(
        as_family(family)
        for family, count in zip(families, counts, strict=True)
        for _ in range(arguments.whole("nmix", count, 1, _MAX_COMPONENTS))
    )
    if not 2 <= len(components) <= _MAX_COMPONENTS:
        raise ArgumentError(f"a mixture has from 2 to {_MAX_COMPONENTS} components.")
    for each in components:
        if each.definition.categories or each.components or each.custom:
            raise ArgumentError(f"the {each.family} family is not supported in a mixture.")
    parts = [each.definition for each in components]
    if len({(x.support.is_discrete, x.has_atoms and not x.support.is_discrete) for x in parts}) > 1:
        raise ArgumentError("a mixture cannot join probabilities with densities.")
    if len({"trials" in each.additions for each in parts}) > 1:
        raise ArgumentError("either all components of a mixture have trials, or none.")
    if order is None or isinstance(order, bool):
        is_alike = len({each.family for each in components}) == 1
        order = "mu" if (is_alike if order is None else order) else "none"
    is_ordered = arguments.choice("order", order, ("mu", "none")) == "mu"
    return Family("mixture", "identity", components=components, is_ordered=is_ordered)


def brmsfamily(
    family: str, link: str | None = None, *, refcat: object = None, **links: str
) -> Family:
    """The family of this name.

    `link` is that of mu, and `link_sigma` and the like are those of the other parameters.
    `refcat` is the reference category of a categorical response, which is the first by default.
    """
    name = arguments.text("family", family).lower()
    name = arguments.choice("family", _ALIASES.get(name, name), FAMILIES)
    definition = FAMILIES[name]
    if refcat is not None and definition.categories != "nominal":
        raise ArgumentError("only the categorical, multinomial and dirichlet families take refcat.")
    if definition.categories == "ordinal":
        arguments.choice("threshold", links.pop("threshold", "flexible"), ["flexible"])
    others = {f"link_{each.name}": each for each in definition.auxiliary if each.links}
    for argument, value in links.items():
        if argument not in others:
            raise ArgumentError(
                f"the {name} family takes {listing(['link', *others])}, not {argument}."
            )
        arguments.choice(argument, value, others[argument].links)
    return Family(
        name,
        arguments.choice("link", definition.links[0] if link is None else link, definition.links),
        tuple(
            (each.name, links[key])
            for key, each in others.items()
            if links.get(key, each.links[0]) != each.links[0]
        ),
        None if refcat is None else value_text(refcat),
    )


class FamilyFunction:
    """Such as `br.poisson`: `brmsfamily` with the name filled in."""

    def __init__(self, name: str, link: str | None = None) -> None:
        self._name, self._link = name, link or FAMILIES[name].links[0]
        definition = FAMILIES[name]
        dpars = ", ".join(["mu", *(each.name for each in definition.auxiliary if each.links)])
        self.__doc__ = (
            f"The {name} family, for {definition.support.rule}. Its parameters are {dpars}.\n\n"
            f"`link` is {self._link!r} by default, and one of {listing(definition.links, 20)}."
        )

    def __call__(self, link: str | None = None, **options: str) -> Family:
        return brmsfamily(self._name, self._link if link is None else link, **options)

    def __repr__(self) -> str:
        return f"<family function {self._name}>"


def as_family(family: object) -> Family:
    if isinstance(family, Family):
        return family
    if isinstance(family, FamilyFunction):
        return family()
    if isinstance(family, str):
        return brmsfamily(family)
    raise arguments.invalid("family", 'a name such as "poisson", or br.poisson()', family)
