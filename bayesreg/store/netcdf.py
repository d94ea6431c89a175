"""A fit as a netCDF file. docs/caching.md describes the format."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesreg.errors import SavedFitError
from bayesreg.kept import Kept
from bayesreg.record import DataSet, Group, Record
from bayesreg.sampling import diagnostics
from bayesreg.sampling.draws import Draws
from bayesreg.sampling.settings import Settings
from bayesreg.specification.specification import Specification
from bayesreg.store import columns
from bayesreg.store.defects import mark_defects
from bayesreg.store.migrations import upgraded
from bayesreg.store.sealed_file import FORMAT, MARKER, write_sealed

_OWN_GROUP = "bayesreg"


class Criterion(msgspec.Struct, frozen=True):
    name: str
    options: dict[str, Any]
    columns: list[str]
    problems: list[str]


class DataSetLayout(msgspec.Struct, frozen=True):
    layout: columns.Layout
    chain_count: int


class Description(msgspec.Struct, frozen=True):
    """All but the arrays, stored as JSON."""

    model: Specification
    settings: Settings
    layout: columns.Layout
    cautions: list[str]
    versions: dict[str, str]
    criteria: list[Criterion] = []
    data_sets: int = 1
    format: int = FORMAT
    pooled_data: list[DataSetLayout] = []
    defects: tuple[str, ...] = ()


def write_fit(fit: Record, path: Path) -> None:
    layout, arrays = columns.flattened(fit.rows)
    criteria = [Criterion(x.name, x.options, list(x.table), x.problems) for x in fit.kept]
    pooled_layouts: list[DataSetLayout] = []
    pooled_columns: Group = {}
    for index, data_set in enumerate(fit.pooled_data):
        data_set_layout, data_set_arrays = columns.flattened(data_set.rows)
        pooled_layouts.append(DataSetLayout(data_set_layout, data_set.chain_count))
        pooled_columns |= _name_columns(data_set_arrays, f"data_set_{index}_")
    description = Description(
        fit.model,
        fit.settings,
        layout,
        fit.cautions,
        fit.versions,
        criteria,
        fit.data_sets,
        pooled_data=pooled_layouts,
        defects=fit.defects,
    )
    own: Group = {
        "description": (("byte",), np.frombuffer(msgspec.json.encode(description), np.uint8)),
        "diagnostics": (("variable", "diagnostic"), fit.diagnostics.to_numpy()),
        **_name_columns(arrays),
        **pooled_columns,
        **{
            f"criterion_{j}": ((f"unit_{j}", f"value_{j}"), kept.table.to_numpy(float))
            for j, kept in enumerate(fit.kept)
        },
    }
    # Built in memory, because HDF5 can crash when the disk fills under it.
    content = io.BytesIO()
    with h5py.File(content, "w", track_order=True) as root:
        root["/"].id.set_comment(b".", MARKER.encode())
    with h5netcdf.File(content, "r+") as file:
        for name, group in (fit.groups() | {_OWN_GROUP: own}).items():
            _write_group(file.create_group(name), group)
    write_sealed(path, content.getvalue())


def read_fit(content: bytes, path: Path) -> Record:
    """From verified bytes."""
    try:
        with h5netcdf.File(io.BytesIO(content), "r") as file:
            own = _read_group(file, _OWN_GROUP)
            draws = Draws(*(_read_group(file, name) for name in Draws.__dataclass_fields__))
        described = msgspec.json.decode(
            upgraded(own["description"].tobytes(), len(own["column_0"])), type=Description
        )
        labels = list(draws.labelled(described.model))
        fit = Record(
            described.model,
            described.settings,
            _restore_rows(described.layout, own),
            draws,
            pd.DataFrame(own["diagnostics"], labels, diagnostics.COLUMNS),
            described.cautions,
            described.versions,
            tuple(
                Kept(
                    x.name,
                    x.options,
                    pd.DataFrame(own[f"criterion_{j}"], None, x.columns),
                    x.problems,
                )
                for j, x in enumerate(described.criteria)
            ),
            path,
            described.data_sets,
            pooled_data=tuple(
                DataSet(
                    _restore_rows(data_set.layout, own, f"data_set_{index}_"), data_set.chain_count
                )
                for index, data_set in enumerate(described.pooled_data)
            ),
            defects=described.defects,
        )
    except (msgspec.MsgspecError, LookupError, OSError, TypeError, ValueError) as error:
        raise SavedFitError(f"{path} does not hold what a fit holds: {error!r}.") from error
    return mark_defects(fit) if described.format < 3 else fit


def _name_columns(arrays: Sequence[NDArray[Any]], prefix: str = "") -> Group:
    return {f"{prefix}column_{j}": ((f"{prefix}row",), array) for j, array in enumerate(arrays)}


def _restore_rows(
    layout: columns.Layout, arrays: Mapping[str, NDArray[Any]], prefix: str = ""
) -> pd.DataFrame:
    column_count = len(layout.index) + len(layout.columns)
    return columns.restored(layout, [arrays[f"{prefix}column_{j}"] for j in range(column_count)])


def _write_group(target: Any, group: Group) -> None:
    target.dimensions = {
        dim: size
        for dims, array in group.values()
        for dim, size in zip(dims, array.shape, strict=True)
    }
    for name, (dims, array) in group.items():
        if array.dtype.kind == "U":
            target.create_variable(name, dims, h5py.string_dtype(), array.astype(object))
        elif array.dtype == bool:  # netCDF has no Booleans; this is xarray's convention
            target.create_variable(name, dims, data=array.astype(np.int8)).attrs["dtype"] = "bool"
        else:
            target.create_variable(name, dims, data=array)


def _read_group(file: Any, name: str) -> dict[str, NDArray[Any]]:
    if name not in file.groups:
        return {}
    group = file.groups[name]
    return {
        key: variable[...].astype(bool) if "dtype" in variable.attrs else variable[...]
        for key, variable in group.variables.items()
        if key not in group.dimensions
    }
