"""Write a file whole or not at all, and verify it before HDF5 opens it.

HDF5 misreads most damage silently, and hangs or crashes on some. So a trailer holds the format
version and a SHA-256 of all that comes before. netCDF readers ignore it.
"""

import hashlib
import os
import struct
from contextlib import suppress
from pathlib import Path

from bayesreg import arguments
from bayesreg.errors import CacheWarning, DamagedFitError, SavedFitError, warn
from bayesreg.store.locking import lock_file
from bayesreg.store.regular_files import (
    check_regular_file,
    create_temporary_file,
    explained,
    find_unused_path,
    rename_with_retries,
    write_whole,
)

FORMAT = 3
MARKER = "bayesreg_format"
"""Begins the trailer. It is also the root group's comment, which is what a truncated fit is known by.

An attribute would not do, since other programs copy those into their exports.
"""

_STAMP = struct.Struct(f"<{len(MARKER)}sI")
_DIGEST_SIZE = 32
_HEAD = 4096
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SMALLEST_HDF5 = 256


def fit_path(file: object, suffix: str = ".nc") -> Path:
    if not isinstance(file, str | os.PathLike):
        raise arguments.invalid("file", "a path", file)
    name = os.fsdecode(file)
    if Path(name).name in ("", "..") or name.endswith(("/", os.sep)) or "\0" in name:
        raise arguments.invalid("file", "the path of a file", name)
    # Resolving keeps a symbolic link a link when its target is replaced.
    return Path(os.path.expanduser(name.removesuffix(suffix) + suffix)).resolve()  # noqa: PTH111


def read_sealed(path: Path) -> bytes:
    with explained("read", path):
        return _verified(path)


def _verified(path: Path) -> bytes:
    check_regular_file(path)
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD)
        size = os.fstat(file.fileno()).st_size
        file.seek(max(size - _STAMP.size - _DIGEST_SIZE, 0))
        stamp = file.read(_STAMP.size)
        is_stamped = len(stamp) == _STAMP.size and stamp.startswith(MARKER.encode())
        # Cut before its marker, or empty. It is too short to be anyone else's netCDF file.
        is_stub = size < _SMALLEST_HDF5 and _HDF5_SIGNATURE.startswith(head[: len(_HDF5_SIGNATURE)])
        if not (is_stamped or is_stub or MARKER.encode() in head):
            raise SavedFitError(f"{path} is not a bayesreg fit. It was left as it is.")
        file.seek(0)
        content = file.readall()
    if hashlib.sha256(memoryview(content)[:-_DIGEST_SIZE]).digest() != content[-_DIGEST_SIZE:]:
        raise DamagedFitError(f"{path} is damaged: it was cut short or changed after it was saved.")
    if (version := _STAMP.unpack(stamp)[1]) > FORMAT:
        raise SavedFitError(
            f"{path} has the newer format {version}, and this bayesreg reads up to {FORMAT}. "
            "Upgrade bayesreg. The file was left as it is."
        )
    return content


def write_sealed(path: Path, content: bytes) -> None:
    """Replace the fit at `path`, if any. Whatever else is there is never overwritten."""
    stamp = _STAMP.pack(MARKER.encode(), FORMAT)
    digest = hashlib.sha256(content)
    digest.update(stamp)
    write_whole(path, [content, stamp, digest.digest()], check_existing=existing_fit)


def check_writable(path: Path) -> None:
    with create_temporary_file(path):
        pass


def existing_fit(path: Path) -> bytes | None:
    """The verified content, or None if there is no file. A damaged fit is moved aside."""
    with suppress(DamagedFitError):
        return _read_if_present(path)
    path = path.resolve()
    with explained("move aside", path), lock_file(path):
        try:
            # Another process may have moved or replaced the file before the lock was acquired.
            return _read_if_present(path)
        except DamagedFitError as damage:
            backup_path = find_unused_path(path, f"{path.name}.damaged-")
            with suppress(FileNotFoundError):  # without locks, another process can still move it
                rename_with_retries(path, backup_path)
            warn(f"{damage} It was moved to {backup_path.name}.", CacheWarning)
    return None


def _read_if_present(path: Path) -> bytes | None:
    # Asking first whether it exists would race with a process that moves it aside.
    with explained("read", path), suppress(FileNotFoundError, NotADirectoryError):
        return _verified(path)
    return None
