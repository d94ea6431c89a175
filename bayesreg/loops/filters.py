"""Recursions along a time series: the errors of a moving average, and the Kalman filter."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply

from bayesreg.loops import kalman_loops, recurrences
from bayesreg.loops.operations import Loops, Shapes


def moving_errors(residuals: Any, weights: Any, order: Any, previous: Any) -> Any:
    """Each is its residual less the weighted errors of the rows before it.

    `previous` is the row before each, or -1, and `order` lists each row after that one.
    """
    return _Errors()(weights, order.shape, residuals, order, previous)


def filter_residuals(
    coefficients: Mapping[str, Any], residuals: Any, variances: Any, arrays: Mapping[str, Any]
) -> tuple[Any, Any]:
    """Return the mean and variance of each residual given the earlier ones, across gaps.

    `coefficients` has "ar", "ma" or both. `variances` are those of the innovations, and `arrays`
    those of `terms.kalman.list_events`.
    """
    ar, ma = (
        arrays["padding"][arrays[f"{name}_lags"]].inc(coefficients[name])
        if name in coefficients
        else arrays["padding"]
        for name in ("ar", "ma")
    )
    events = arrays["event_rows"], arrays["event_kinds"], arrays["powers"]
    sizes = events[0].shape, events[2].shape, residuals.shape
    return tuple(_KalmanFilter()(ar, ma, residuals, variances, *events, *sizes)[:2])


class _Portable(Loops):
    """It also runs outside a kernel, as Python, for the model of `to_pymc`."""

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        results = [np.empty(shape) for shape in self.output_shapes([x.shape for x in inputs])]
        flat = [array.ravel() for array in (*inputs[1:], *results)]
        with np.errstate(all="ignore"):
            self.routine.py_func(inputs[0], *inputs[0].shape, *flat)  # type: ignore[attr-defined]
        for cell, result in zip(outputs, results, strict=True):
            cell[0] = result


class _Errors(_Portable):
    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.errors

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [shapes[2]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [True], [False], [False]]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        weights, size, _, *sequence = inputs
        d_weights, d_residuals = _ErrorsBack()(weights, size, outputs[0], *sequence, cotangents[0])
        return [
            d_weights,
            disconnected_type(),
            d_residuals,
            *(disconnected_type() for _ in sequence),
        ]


class _ErrorsBack(_Portable):
    @property
    def routine(self) -> Callable[..., None]:
        return recurrences.errors_back

    def output_shapes(self, shapes: Shapes) -> Shapes:
        return [shapes[0], shapes[2]]


class _KalmanFilter(_Portable):
    """The outputs after the means and variances are the stored states and working memory."""

    @property
    def routine(self) -> Callable[..., None]:
        return kalman_loops.run_filter

    def output_shapes(self, shapes: Shapes) -> Shapes:
        vector, rows, events, powers = shapes[0], shapes[2], shapes[4], shapes[6]
        matrix = vector * 2
        return [
            rows,
            rows,
            events + vector,
            events + matrix,
            *[powers + matrix] * 2,
            vector,
            matrix,
        ]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[index < 4] * 2 + [False] * 6 for index in range(len(node.inputs))]

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        gradients = _KalmanGradient()(*inputs, *outputs[:6], *cotangents[:2])[:4]
        return [*gradients, *(disconnected_type() for _ in inputs[4:])]


class _KalmanGradient(_Portable):
    """The outputs after the four gradients are working memory."""

    @property
    def routine(self) -> Callable[..., None]:
        return kalman_loops.differentiate_filter

    def output_shapes(self, shapes: Shapes) -> Shapes:
        vector, rows, matrix = shapes[0], shapes[2], shapes[0] * 2
        return [vector, vector, rows, rows, *[shapes[6] + matrix] * 2, *[vector] * 4, *[matrix] * 2]
