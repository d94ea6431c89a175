"""A compiled log density with its gradient, loaded from a folder and bound to a model's numbers."""

import ctypes
import json
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesreg.design.values import Floats

SOURCE = "kernel.py"
ARRAYS = "arrays.json"
STRUCTURE = "structure.json"
_MODULE = "bayesreg_kernel"
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
_FOR_EACH = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 4
)
_NEEDS_MEMORY = 2
_loading = threading.Lock()


@dataclass(frozen=True)
class Locator:
    """Tells Numba that a kernel's machine code lies beside its source, under the checksum.

    Numba's own locators follow NUMBA_CACHE_DIR, pass over a read-only folder, and write to it as a
    test, which another process would take for damage.
    """

    _py_file: str

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Locator | None:
        return cls(file) if function.__module__ == _MODULE else None

    def get_cache_path(self) -> str:
        return str(Path(self._py_file).parent)

    def ensure_cache_path(self) -> None:
        pass

    def get_source_stamp(self) -> str:
        return ""

    def get_disambiguator(self) -> str:
        return ""


def run_source(folder: Path, **names: Any) -> ModuleType:
    """Run the folder's source. Numba finds its machine code there, or needs `graph` to compile."""
    from numba import config
    from numba.core.caching import CacheImpl

    module = ModuleType(_MODULE)
    vars(module).update(names)
    # An import would write bytecode into the folder, and so break its checksum.
    code = compile((folder / SOURCE).read_bytes(), folder / SOURCE, "exec")
    with _loading:
        sys.modules[_MODULE] = module  # Numba's cache looks the module up by name
        if Locator not in CacheImpl._locator_classes:
            CacheImpl._locator_classes.insert(0, Locator)  # as PyTensor adds its own
        users_choice, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, ""
        try:
            exec(code, vars(module))
        finally:
            config.CACHE_LOCATOR_CLASSES = users_choice
    return module


class Kernel:
    def __init__(self, folder: Path) -> None:
        arrays = json.loads((folder / ARRAYS).read_text())
        self.inputs: list[tuple[str, str, int]] = arrays["inputs"]
        self.outputs: list[str] = arrays["outputs"]
        module = run_source(folder)
        self.log_density, self.keep_position = module.log_density, module.keep_position
        self.at_each = _FOR_EACH(module.at_each.address)
        self._module = module  # which owns that machine code


class UserData:
    """Arrays as machine code finds them: a table of addresses, of which the first is their shapes.

    It holds them for as long as they may be read.
    """

    def __init__(self, arrays: Sequence[NDArray[Any]], unshaped: int = 0) -> None:
        """The shapes of the first `unshaped` are not listed."""
        shapes = np.array(
            [length for array in arrays[unshaped:] for length in array.shape], np.int64
        )
        self._arrays = [shapes, *arrays]
        self.addresses = np.array([array.ctypes.data for array in self._arrays], np.uintp)
        self.address: int = self.addresses.ctypes.data

    def replace(self, number: int, array: NDArray[Any]) -> None:
        self._arrays[number + 1], self.addresses[number + 1] = array, array.ctypes.data


class BoundKernel:
    def __init__(
        self,
        kernel: Kernel,
        inputs: Mapping[str, NDArray[Any]],
        wanted: Mapping[str, int] | None = None,
    ) -> None:
        """Each call fills `outputs` with those that are `wanted`, given by name with their lengths."""
        self.kernel = kernel
        self.outputs = {name: np.empty((wanted or {}).get(name, 0)) for name in kernel.outputs}
        arrays = [np.ascontiguousarray(inputs[name], dtype) for name, dtype, _ in kernel.inputs]
        arrays = [
            x.ravel() if ndim == 1 else x
            for x, (*_, ndim) in zip(arrays, kernel.inputs, strict=True)
        ]
        # The machine code checks nothing, and would read one array's lengths as another's.
        assert [x.ndim for x in arrays] == [ndim for *_, ndim in kernel.inputs]
        self._state = np.zeros(2, np.int64)
        self.user_data = UserData([self._state, np.empty(0), *arrays, *self.outputs.values()], 2)
        self._function = _SIGNATURE(kernel.log_density.address)

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        """The log density and its gradient. The density is -inf if either is not finite.

        The first call provides the working memory, so it must come before any from machine code.
        """
        position, result = np.ascontiguousarray(position), np.empty(len(position) + 1)
        address = result.ctypes.data
        arguments = (
            len(position),
            position.ctypes.data,
            address + 8,
            address,
            self.user_data.address,
        )
        while (code := self._function(*arguments)) == _NEEDS_MEMORY:
            memory = np.empty(self._state[0] + 8)
            self.user_data.replace(1, memory[-memory.ctypes.data % 64 // 8 :])
        return -np.inf if code or np.isnan(result[0]) else float(result[0]), result[1:]

    def at_each(self, positions: Floats) -> tuple[Floats, Floats, dict[str, Floats]]:
        """As a call for each row, with the wanted outputs of each."""
        positions = np.ascontiguousarray(positions)
        count, size = positions.shape
        if not self._state[1]:
            self(np.zeros(size))
        densities, gradients = np.empty(count), np.zeros((count, size))
        outputs = {name: np.empty((count, len(x))) for name, x in self.outputs.items()}
        # The loop moves the outputs' addresses along, so it gets a table of its own.
        table = self.user_data.addresses.copy()
        table[len(table) - len(outputs) :] = [x.ctypes.data for x in outputs.values()]
        addresses = (x.ctypes.data for x in (positions, gradients, densities, table))
        self.kernel.at_each(self.kernel.log_density.address, count, size, *addresses)
        return densities, gradients, outputs
