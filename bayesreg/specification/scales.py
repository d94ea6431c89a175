"""The location and spread of the response, on which brms's default priors are built."""

import numpy as np

from bayesreg.design.functions import round_like_r
from bayesreg.design.values import Floats
from bayesreg.families.definition import Definition
from bayesreg.families.links import LINKS
from bayesreg.formula.printing import number_text

MAD_TO_SD = 1.4826
_SMALLEST_SPREAD = 2.5
# Under other links the defaults ignore the data.
_FOLLOW_THE_DATA = ("identity", "sqrt", "log", "inverse", "1/mu^2")
_UNDEFINED_AT_ZERO = _FOLLOW_THE_DATA[2:]


def filled(template: str, y: Floats, definition: Definition, link: str, offset: float = 0) -> str:
    """A default prior with the median and MAD of the response, on the scale of `link`."""
    link = "log" if definition.models_log else link
    location, spread = 0.0, _SMALLEST_SPREAD
    if link in _FOLLOW_THE_DATA:
        with np.errstate(all="ignore"):
            linked = LINKS[link].forward(
                np.where(y == 0, 0.1, y) if link in _UNDEFINED_AT_ZERO else y
            )
            median = np.median(linked)
            found = round_like_r(
                np.array([median, MAD_TO_SD * np.median(np.abs(linked - median))]), 1
            )
        location, spread = np.where(np.isfinite(found), found, 0) - [offset, 0]
    return template.format(
        location=number_text(location), spread=number_text(max(spread, _SMALLEST_SPREAD))
    )
