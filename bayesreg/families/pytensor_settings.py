"""Build and run PyTensor graphs independently of the user's PyTensor configuration."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The mutable settings that affect dtypes or rounding, with PyTensor's defaults.
_DEFAULT_SETTINGS = {
    "floatX": "float64",
    "cast_policy": "numpy+floatX",
    "warn_float64": "ignore",
    "mode": "Mode",
    "linker": "auto",
    "numba__fastmath": True,
}
_override_lock = threading.RLock()


@contextmanager
def use_default_pytensor_settings() -> Iterator[None]:
    """Override the settings that differ from `_DEFAULT_SETTINGS`, and restore them on exit.

    The configuration is global, so threads that need an override run one at a time.
    """
    from pytensor import config

    with _override_lock:
        overrides = {
            name: default
            for name, default in _DEFAULT_SETTINGS.items()
            if getattr(config, name) != default
        }
        if overrides:
            with config.change_flags(**overrides):
                yield
            return
    yield
