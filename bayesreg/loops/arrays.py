"""Loops that are not elementwise. The last arguments are written to."""

from typing import Any

from numba import njit

from bayesreg.loops.intrinsics import accumulate

routine = njit(
    error_model="numpy", fastmath={"contract"}, no_cpython_wrapper=True, no_cfunc_wrapper=True
)

_BLOCK = 1024  # entries of a vector that stay in the fastest cache while the matrix streams past


@routine
def product(matrix: Any, rows: int, columns: int, vector: Any, result: Any) -> None:
    for i in range(rows):
        result[i] = 0.0
    for start in range(0, columns, _BLOCK):
        for i in range(rows):
            total, first = 0.0, i * columns + start
            for j in range(min(_BLOCK, columns - start)):
                total = accumulate(total, matrix[first + j] * vector[start + j])
            result[i] += total


@routine
def transposed_product(matrix: Any, rows: int, columns: int, vector: Any, result: Any) -> None:
    for j in range(columns):
        result[j] = 0.0
    for start in range(0, columns, _BLOCK):
        for i in range(rows):
            weight, first = vector[i], i * columns + start
            for j in range(min(_BLOCK, columns - start)):
                result[start + j] += matrix[first + j] * weight


@routine
def copy(source: Any, count: int, result: Any) -> None:
    for j in range(count):
        result[j] = source[j]


@routine
def add_at(places: Any, terms: Any, count: int, result: Any, length: int) -> None:
    for j in range(count):
        result[places[j] + (places[j] < 0) * length] += terms[j]
