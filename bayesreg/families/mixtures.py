"""The definition of a finite mixture, from those of its components.

Component k has its own parameters with k appended, as `mu1` and `sigma1`, and the weight `theta1`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayesreg.families.definition import Auxiliary, Definition, Support

THETA = "theta"
_WEIGHT = Auxiliary(THETA, "logistic(0, 1)", "logistic(0, 1)", lambda y: 0.0, ("identity",), lb="")


def of_components(
    parts: Sequence[Definition], p: Any, function: Callable[[Definition, Any], Any]
) -> list[Any]:
    return [
        function(part, SimpleNamespace(**_own(part, number, vars(p))))
        for number, part in enumerate(parts, start=1)
    ]


def mixed(parts: Sequence[Definition]) -> Definition:
    def log_density(m: Any, y: Any, p: Any) -> Any:
        each = of_components(
            parts, p, lambda part, own: own.theta.log + part.log_density(m, y, own)
        )
        return reduce(m.logaddexp, each)

    def log_tails(m: Any, y: Any, p: Any) -> tuple[Any, Any]:
        def weighted(part: Any, own: Any) -> list[Any]:
            return [own.theta.log + tail for tail in part.log_tails(m, y, own)]

        below, above = zip(*of_components(parts, p, weighted), strict=True)
        return reduce(m.logaddexp, below), reduce(m.logaddexp, above)

    def draw(generator: np.random.Generator, **values: Any) -> Any:
        each = [_own(part, number, values) for number, part in enumerate(parts, start=1)]
        ends = np.cumsum([own.pop(THETA) for own in each], axis=0)
        chosen = (ends[:-1] < generator.random(ends.shape[1:])).sum(axis=0)
        result = np.empty(chosen.shape)
        for k, (part, own) in enumerate(zip(parts, each, strict=True)):
            assert part.draw is not None
            result[chosen == k] = part.draw(
                generator, **{n: x[chosen == k] for n, x in own.items()}
            )
        return result

    return Definition(
        links=("identity",),
        support=_shared([part.support for part in parts]),
        log_density=log_density,
        auxiliary=tuple(
            replace(each, name=f"{each.name}{number}")
            for of_part in (lambda part: part.auxiliary, lambda part: [_WEIGHT])
            for number, part in enumerate(parts, start=1)
            for each in of_part(part)
        ),
        mean=lambda m, p: sum(
            of_components(parts, p, lambda part, own: own.theta.value * part.mean(m, own))
        ),
        draw=draw,
        log_tails=log_tails if all(part.log_tails for part in parts) else None,
        additions=tuple({"trials"}.intersection(*(part.additions for part in parts))),
    )


def _own(part: Definition, number: int, values: dict[str, Any]) -> dict[str, Any]:
    names = ("mu", THETA, *(each.name for each in part.auxiliary))
    own = {name: values[f"{name}{number}"] for name in names}
    return own | {name: values[name] for name in {"trials"} & values.keys()}


def _shared(supports: Sequence[Support]) -> Support:
    """The values that every component allows."""
    low = max(supports, key=lambda each: (each.lower, not each.includes_lower))
    high = min(supports, key=lambda each: (each.upper, each.includes_upper))
    rule = high.rule if np.isfinite(high.upper) else low.rule
    return replace(low, rule=rule, upper=high.upper, includes_upper=high.includes_upper)
