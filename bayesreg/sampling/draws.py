"""A fit's draws, in the groups of ArviZ's schema and under brms's names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats
from bayesreg.specification.specification import Specification


@dataclass(frozen=True, eq=False)
class Draws:
    """Every array starts with chains x draws, and is read-only."""

    posterior: dict[str, Floats]
    prior: dict[str, Floats]
    """The same variables, if `sample_prior` asked for them. NaN stands for a flat prior."""
    sample_stats: dict[str, NDArray[Any]]
    """The sampler's statistics, `lp`, `lprior`, and `lprior_tagged` by tag."""

    def __post_init__(self) -> None:
        for group in vars(self).values():
            for array in group.values():
                array.flags.writeable = False

    def labelled(self, model: Specification) -> dict[str, Floats]:
        """chains x draws for each of brms's variables, in its order."""
        tagged = self.sample_stats.get("lprior_tagged", np.empty(0))
        return {
            **model.labelled(self.posterior),
            **{f"prior_{label}": draws for label, draws in self.labelled_prior(model).items()},
            "lprior": self.sample_stats["lprior"],
            **{f"lprior_{tag}": tagged[..., j] for j, tag in enumerate(tag_names(model))},
            "lp__": self.sample_stats["lp"],
        }

    def labelled_prior(self, model: Specification) -> dict[str, Floats]:
        """As brms does, this gives one variable for a class whose members share their prior."""
        if not self.prior:
            return {}
        prior, draws = model.joint_prior, model.labelled(self.prior)
        singled_out = {row.key._replace(coef="") for row in model.priors if row.key.coef}
        own = dict(zip(model.parameters, model.prior_keys, strict=True))
        skipped = {
            key for key, x in zip(model.parameters, prior.flat | prior.fixed, strict=True) if x
        }
        ordered, shown = {model.parameters[j] for j in model.ordered}, set(model.keys)
        derived = [key for key in model.keys if key not in own and key.class_ != "b"]
        result: dict[str, Floats] = {}
        for key in (*(key for key in own if key in shown and key not in skipped), *derived):
            general, row = key._replace(coef=""), own.get(key, key)._replace(coef="")
            # Ordered thresholds differ from each other, and from the prior that they share.
            is_own = row in singled_out or key in ordered or key.class_ in ("simo", "lscale")
            result.setdefault((key if is_own else general).label, draws[key.label])
        return result


def tag_names(model: Specification) -> list[str]:
    return sorted(set(model.tags) - {""})
