"""Bring the description of a fit from an earlier format to the current one."""

from typing import Any

import msgspec


class _Stamp(msgspec.Struct):
    format: int = 1


def upgraded(description: bytes, rows: int) -> bytes:
    if msgspec.json.decode(description, type=_Stamp).format > 1:
        return description
    whole = msgspec.json.decode(description)
    _from_format_1(whole["model"], rows)
    return msgspec.json.encode(whole | {"format": 2})


def _from_format_1(model: dict[str, Any], rows: int) -> None:
    """It had one response, and one default prior for all SDs of a group."""
    own = ("formulas", "expanded", "family", "response", "min_y")
    model |= {"outcomes": [{name: model.pop(name) for name in own}], "size": rows}
    for term in (term for term in model["terms"] if term["kind"] == "group"):
        prior = term.pop("sd_prior")
        term["parts"] = [part | {"sd_prior": prior} for part in term["parts"]]
