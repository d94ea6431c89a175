"""How much the data weigh for one hypothesis."""

from dataclasses import dataclass
from math import nan

from bayesreg.exact.odds import label_of_log


@dataclass(frozen=True)
class Weight:
    ratio: float = nan
    probability: float = nan
    prior_probability: float = nan
    bayes_factor: float = nan
    evidence: str = ""
    mcse: float = nan
    note: str = ""


@dataclass(frozen=True)
class PriorOdds:
    holds: float
    fails: float
    error: float
    """The relative Monte Carlo error of their ratio."""


def at_least(log_bound: float, direction: int) -> str:
    """The label for a Bayes factor that lies beyond this bound, upwards for 1 and downwards for -1."""
    if not log_bound * direction > 0:
        return ""
    label = label_of_log(log_bound)
    return label if label.startswith("extreme") else f"at least {label}"
