"""The structured key of a parameter or a prior. Labels are made from keys and never parsed."""

from typing import NamedTuple

COEFFICIENTS = ("b", "bs", "bcs", "bsp")
"""The classes of population-level coefficients. All take their priors from class b."""
PAIRED = ("rescor", "corme")
_INDEXED = ("Intercept", "ar", "ma", "Ymi", "Yl")


class Key(NamedTuple):
    class_: str
    coef: str = ""
    group: str = ""
    resp: str = ""
    dpar: str = ""
    nlpar: str = ""

    @property
    def effect(self) -> str:
        """The coefficient with its distributional parameter: `x`, or `sigma_x`."""
        return "_".join(filter(None, (self.owner, self.coef)))

    @property
    def owner(self) -> str:
        """The parameter and response that it belongs to, unless that is the only mu."""
        return "_".join(filter(None, (self.dpar, self.resp, self.nlpar)))

    @property
    def label(self) -> str:
        """The name that brms gives: `b_x`, `Intercept_sigma`, `sd_g__x` or `Intercept[1]`."""
        if self.class_ in _INDEXED and self.coef:
            return f"{self._replace(coef='').label}[{self.coef}]"
        if self.class_ in PAIRED and self.coef:
            return f"{self.class_}__{self.coef}"
        rest = "__".join(filter(None, (self.group, self.effect)))
        return f"{self.class_}_{rest}" if rest else self.class_

    @property
    def index_in_label(self) -> str:
        """The number in brackets that its label ends in, if any. No user's name has a bracket."""
        index = self.coef if self.class_ in _INDEXED else self.coef.partition("[")[2][:-1]
        return index if index.isdecimal() else ""

    @property
    def is_intercept(self) -> bool:
        return self.coef.partition("[")[0] == "Intercept"  # no other coefficient has a bracket

    @property
    def lineage(self) -> list[Key]:
        """This key, then the more general ones whose priors it inherits."""
        return list(dict.fromkeys([self, self._replace(coef=""), self._replace(coef="", group="")]))

    @property
    def arguments(self) -> str:
        """As `set_prior` would be told."""
        return ", ".join(f"{name}={value!r}" for name, value in self._asdict().items() if value)
