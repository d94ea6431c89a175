"""Compile the kernel of one Structure into a folder. Runs as `python -m`, in a process of its own.

A freshly compiled kernel and its cached copy differ in the last bits, so the process that samples
only ever loads the copy.
"""

import json
import sys
import warnings
from pathlib import Path
from textwrap import indent
from types import ModuleType

import msgspec
import pytensor
from pymc.pytensorf import rewrite_pregrad

from bayesreg.loops.operations import simplified, with_data_products
from bayesreg.loops.source import Source
from bayesreg.loops.triangles import with_cholesky_loops
from bayesreg.model.kernel_graph import KernelGraph, kernel_graph
from bayesreg.model.structure import Structure
from bayesreg.sampling import kernel

# Numba only caches functions of real source files. The signatures and codes are nutpie's:
# a positive code rejects the point, as a divergence.
_SOURCE = """\
from numba import cfunc, int64, types

doubles, table = types.CPointer(types.float64), types.CPointer(types.voidptr)


@cfunc(int64(types.uint64, doubles, doubles, doubles, table), cache=True, error_model="numpy")
def log_density(size, position, gradient, value, addresses):
    value[0] = nan  # what an exception leaves
{body}
    is_finite = abs(value[0]) < inf
    for j in range(int64(size)):
        is_finite &= abs(gradient[j]) < inf
    return 0 if is_finite else 3


@cfunc(int64(types.uint64, types.uint64, doubles, doubles, table), cache=True, error_model="numpy")
def keep_position(size, unused_size, position, unused, addresses):
    shapes, counters = pointer(addresses[0], 0, int64), pointer(addresses[1], 0, int64)
    draw, thin = counters[0], counters[1]  # draw is negative during warm-up
    if draw >= 0 and draw % thin == 0 and draw // thin < shapes[1]:
        arrays.copy(position, shapes[2], pointer(addresses[2], draw // thin * shapes[2], float64))
    counters[0] += 1
    return 0


@cfunc(int64(types.voidptr, int64, int64, doubles, doubles, doubles, table), cache=True)
def at_each(function, count, size, positions, gradients, values, addresses):
    lengths, outputs = pointer(addresses[0], {dimensions}, int64), pointer(addresses, {first}, int64)
    for j in range(count):
        position = pointer(positions, j * size, float64)
        gradient = pointer(gradients, j * size, float64)
        code = call(function, (size, position, gradient, pointer(values, j, float64), addresses))
        if code or values[j] != values[j]:
            values[j] = -inf
        for k in range({outputs}):
            outputs[k] += 8 * lengths[k]
    return 0
"""


def compile_into(folder: Path, graph: KernelGraph) -> ModuleType:
    # A kernel that called back into Python would be a thousand times slower.
    warnings.filterwarnings("error", "Numba will use object mode")
    density, *outputs = rewrite_pregrad(
        with_cholesky_loops(with_data_products([graph.density, *graph.outputs.values()]))
    )
    slope, *scores = pytensor.grad(
        density, [graph.position, *graph.probes.values()], disconnected_inputs="ignore"
    )
    results = simplified([density, slope, *outputs, *scores])
    inputs = list(graph.inputs.values())
    source = Source(graph.position, inputs, results, graph.long)
    arrays = {
        "inputs": [(each.name, each.dtype, each.ndim) for each in inputs],
        "outputs": [*graph.outputs, *graph.probes],
    }
    (folder / kernel.ARRAYS).write_text(json.dumps(arrays))
    text = _SOURCE.format(
        body=indent("\n".join(source.lines), "    "),
        dimensions=sum(each.ndim for each in inputs),
        first=3 + len(inputs),
        outputs=len(results) - 2,
    )
    (folder / kernel.SOURCE).write_text(text)
    return kernel.run_source(folder, **source.names)


if __name__ == "__main__":
    build_directory = Path(sys.argv[1])
    encoded_structure = (build_directory / kernel.STRUCTURE).read_bytes()
    compile_into(
        build_directory, kernel_graph(msgspec.json.decode(encoded_structure, type=Structure))
    )
