"""Replace a regular file atomically. No other type of file is opened, replaced or moved."""

import os
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from bayesreg.errors import SavedFitError
from bayesreg.store.locking import lock_file

# Windows refuses to replace or move a file that a reader or a virus scanner has open.
_RETRY_DELAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # seconds


def check_regular_file(path: Path) -> None:
    """Raise if `path` exists and is not a regular file. Opening a FIFO, for one, would block."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise SavedFitError(f"{path} is not a regular file. It was left as it is.")


def write_whole(path: Path, pieces: list[bytes], check_existing: Callable[[Path], object]) -> None:
    """Replace `path` by `pieces` under its lock, unless `check_existing(path)` raises.

    If `path` stays locked or open, the error names another file that holds the new content.
    """
    path = path.resolve()
    with create_temporary_file(path) as temporary:
        with temporary.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        try:
            with lock_file(path):
                check_regular_file(path)
                check_existing(path)
                rename_with_retries(temporary, path)
        except (PermissionError, TimeoutError) as error:
            recovery_path = find_unused_path(path, f"{path.stem}.unsaved-", path.suffix)
            shutil.copy(temporary, recovery_path)
            raise SavedFitError(
                f"cannot replace {path}: {error.strerror or error}. Another program may have it "
                f"open. The new content is in {recovery_path.name}."
            ) from None


def rename_with_retries(source: Path, destination: Path) -> None:
    for delay in _RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(delay)
    source.replace(destination)


def find_unused_path(path: Path, prefix: str, suffix: str = "") -> Path:
    """Return the first sibling of `path` named prefix, number, suffix that does not exist."""
    candidates = (path.with_name(f"{prefix}{number}{suffix}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


@contextmanager
def create_temporary_file(path: Path) -> Iterator[Path]:
    """Yield an empty file in the directory of `path`, with the mode of the file it will replace."""
    temporary = path.with_name(f".{path.name[:50]}.{secrets.token_hex(8)}.partial")
    with explained("write", path):
        check_regular_file(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not os.access(path, os.W_OK):
            raise SavedFitError(f"cannot write {path}: it is read-only.")
        try:
            temporary.touch(exist_ok=False)
            with suppress(OSError):  # there may be no such file, or no permissions on this disk
                shutil.copymode(path, temporary)
            yield temporary
        finally:
            with suppress(OSError):  # it was renamed, or a virus scanner has it open
                temporary.unlink()


@contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SavedFitError(f"cannot {action} {path}: {error.strerror or error}.") from None
