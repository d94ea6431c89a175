"""An exclusive lock on a path, between threads and between processes."""

import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOCK_TIMEOUT = 300.0  # seconds
_POLL_INTERVAL = 0.01  # seconds
_held_locks: set[tuple[int, Path]] = set()
"""Pairs of thread identifier and lock path."""


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold the reentrant lock of `path`. If the file system has no locks, run the body unlocked.

    The operating system releases the lock of a killed process. The lock is on a hidden file beside
    `path`, because `path` itself is replaced. That file is deleted on release.
    """
    path = path.resolve()
    lock_path = path.with_name(f".{path.name[:50]}.lock")
    if (holder := (threading.get_ident(), lock_path)) in _held_locks:
        yield
        return
    descriptor = _acquire_lock(lock_path)
    _held_locks.add(holder)
    try:
        yield
    finally:
        _held_locks.remove(holder)
        if descriptor is not None:
            _release_lock(lock_path, descriptor)


def _acquire_lock(lock_path: Path) -> int | None:
    """Return the locked descriptor, or None if `lock_path` cannot be created or locked."""
    from filelock import lock_descriptor

    deadline = time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < deadline:
        try:
            descriptor = _open_lock_file(lock_path)
        except OSError:
            return None
        try:
            # The previous holder may have deleted this inode between the open and the lock.
            with suppress(FileNotFoundError):
                if lock_descriptor(descriptor, blocking=False) and os.path.samestat(
                    os.fstat(descriptor), lock_path.stat()
                ):
                    return descriptor
        except OSError:  # ENOLCK, ENOSYS or EOPNOTSUPP
            _release_lock(lock_path, descriptor)
            return None
        os.close(descriptor)
        time.sleep(_POLL_INTERVAL)
    raise TimeoutError(f"another writer has held its lock for {_LOCK_TIMEOUT:g} s")


def _open_lock_file(lock_path: Path) -> int:
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(lock_path.lstat().st_mode):
            raise FileExistsError(lock_path)
    try:
        return os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:  # another user's file, which can still be locked except on NFS
        return os.open(lock_path, os.O_RDONLY | os.O_CREAT, 0o666)


def _release_lock(lock_path: Path, descriptor: int) -> None:
    """On POSIX the file must be deleted while it is locked. Windows deletes only a closed file."""
    if os.name == "nt":
        os.close(descriptor)
    with suppress(OSError):
        lock_path.unlink()
    if os.name != "nt":
        os.close(descriptor)
