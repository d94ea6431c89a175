"""Keep BLAS to one thread while chains run."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _limits, _holders = threading.Lock(), ExitStack(), [0]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so it stays until the last thread is done with it."""
    with _lock:
        if not _holders[0]:
            _limits.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _holders[0] += 1
    try:
        yield
    finally:
        with _lock:
            _holders[0] -= 1
            if not _holders[0]:
                _limits.close()


@cache
def _thread_pools() -> Any:
    # A controller knows only the libraries that are loaded, and SciPy has its own BLAS.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
