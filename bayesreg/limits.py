"""Refuse at once what could only end by running out of memory."""

import os

import numpy as np

from bayesreg.errors import ArgumentError

MAX_GB = 32
_SETTING = "BAYESREG_MAX_GB"


def check_memory(numbers: int, subject: str, advice: str) -> None:
    """That this many float64 values can be held. `advice` is a sentence on how to need fewer."""
    size, setting = 8 * int(numbers), os.environ.get(_SETTING) or str(MAX_GB)
    if not setting.replace(".", "", 1).isdecimal():
        raise ArgumentError(f"{_SETTING} must be a number of gigabytes, not {setting!r}.")
    need = f"{subject} would need about {size / 1e9:,.1f} GB of memory"
    if size > float(setting) * 1e9:
        raise ArgumentError(
            f"{need}, and the limit is {setting} GB. {advice} "
            f"On a machine with more, set the environment variable {_SETTING}."
        )
    try:
        np.empty(size, np.uint8)  # costs nothing, since it is never written to
    except MemoryError, ValueError:
        raise ArgumentError(f"{need}, which this process cannot get. {advice}") from None
