"""Keep one compiled kernel on disk for each Structure.

Numba does not check its cache, and one changed byte can crash it or change the density. So each
kernel is built under a temporary name, renamed whole, and verified before every load.
"""

import atexit
import errno
import hashlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from bayesreg.errors import CacheWarning, SamplingError, warn
from bayesreg.model.structure import Structure
from bayesreg.sampling.kernel import STRUCTURE, Kernel
from bayesreg.sampling.progress import Progress

MAX_KERNELS = 200
KERNEL_PACKAGES = (
    *("design", "families", "formula", "loops", "model", "priors", "sampling", "specification"),
    "terms",
)
"""The packages that the compiler process imports. Their source is part of every cache key."""
KERNEL_LIBRARIES = ("pymc", "pytensor", "numba", "llvmlite", "numpy", "scipy")
"""The libraries that generate a kernel or that it calls. Their versions are part of every key."""
_CHECKSUM = "checksum"
_BUILDING = "building-"
_COMPILING = "Compiling (once for each kind of model)"
_ELSEWHERE = "Set BAYESREG_CACHE_DIR to a writable folder with free space."
_ABANDONED_AFTER = 24 * 3600

_loaded: dict[Structure, Kernel] = {}


def kernel_for(structure: Structure, progress: Progress) -> Kernel:
    if structure not in _loaded:
        folder = _kernels_folder() / _key(structure)
        _loaded[structure] = _load_if_whole(folder) or _built_once(folder, structure, progress)
    return _loaded[structure]


def _kernels_folder() -> Path:
    root = os.environ.get("BAYESREG_CACHE_DIR") or user_cache_path("bayesreg", appauthor=False)
    return Path(root).expanduser().absolute() / "kernels"


def _key(structure: Structure) -> str:
    return hashlib.sha256(_environment() + msgspec.json.encode(structure)).hexdigest()[:32]


@cache
def _environment() -> bytes:
    libraries = [version(name) for name in KERNEL_LIBRARIES]
    sources = [_digest(Path(__file__).parents[1] / name, "*.py") for name in KERNEL_PACKAGES]
    return repr([sys.version, _processor(), libraries, sources]).encode()


def _processor() -> tuple[str, str, str]:
    """The platform, CPU and features whose code Numba will load here, after the user's settings."""
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple()


def _digest(folder: Path, pattern: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob(pattern)):
        if path.is_file() and path.name != _CHECKSUM:
            digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


def _load_if_whole(folder: Path) -> Kernel | None:
    from numba.core.errors import TypingError

    # A TypingError means that Numba missed its cache, as when it is pruned, and tried to compile.
    with suppress(OSError, TypingError):
        if (folder / _CHECKSUM).read_bytes() == _digest(folder, "*").encode():
            with suppress(OSError):  # a read-only cache is still usable
                os.utime(folder)
            return Kernel(folder)
    return None


def _built_once(folder: Path, structure: Structure, progress: Progress) -> Kernel:
    """Workers that all need one kernel wait for the first. A killed one lets go of its lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder.parent.with_name("locks") / folder.name[:2])
    with suppress(OSError):  # an unwritable folder, which building explains
        while not lock.is_locked:
            progress.show(_COMPILING)
            with suppress(Timeout):
                lock.acquire(timeout=0.2)
    try:
        if lock.is_locked:
            for killed in folder.parent.glob(f"{_BUILDING}{folder.name[:2]}-*"):
                shutil.rmtree(killed, ignore_errors=True)
        return _load_if_whole(folder) or _build(folder, structure, progress)
    finally:
        lock.release()


def _build(folder: Path, structure: Structure, progress: Progress) -> Kernel:
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # Named after the lock, whose next holder then knows that the build is abandoned.
        building = folder.with_name(f"{_BUILDING}{folder.name[:2]}-{secrets.token_hex(8)}")
        building.mkdir()  # follows the umask, whereas mkdtemp would exclude other users
    except OSError as error:
        warn(
            f"Cannot keep compiled models in {folder.parent} ({error.strerror}), so each process "
            f"compiles again. {_ELSEWHERE}",
            CacheWarning,
        )
        folder = Path(tempfile.mkdtemp(prefix="bayesreg-")) / folder.name
        atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
        building = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        _compile(building, structure, progress)
        if _environment() != _environment.__wrapped__():
            raise SamplingError(
                "bayesreg or one of its libraries was changed or upgraded while this process was "
                "running, so a new kernel may not suit it. Restart Python."
            )
        (building / _CHECKSUM).write_text(_digest(building, "*"))
        # Another process may have finished first. All must sample from the same copy.
        if (kernel := _load_if_whole(folder)) is None:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):
                building.rename(folder)
            kernel = _load_if_whole(folder) or Kernel(building)
    except OSError as error:
        raise SamplingError(
            f"cannot write the compiled model to {folder.parent}: {error}. {_ELSEWHERE}"
        ) from None
    finally:
        shutil.rmtree(building, ignore_errors=True)
    _prune(folder.parent)
    return kernel


def _compile(folder: Path, structure: Structure, progress: Progress) -> None:
    command = [sys.executable, "-P", "-m", "bayesreg.sampling.compiler", str(folder)]
    # Windows limits a command line to 32,767 characters, so the structure is passed in a file.
    (folder / STRUCTURE).write_bytes(msgspec.json.encode(structure))
    # All that the child writes is inside the build, so a kill leaves nothing anywhere else.
    with (
        tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            command,
            cwd=scratch,
            env=_compilers_variables(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as child,
    ):
        try:
            output = _wait(child, progress)
        finally:
            child.kill()
            child.wait()  # after Ctrl-C, Popen does not
    if child.returncode and os.strerror(errno.ENOSPC) in output:
        raise OSError(os.strerror(errno.ENOSPC))
    if child.returncode:
        raise SamplingError(
            f"compiling the model failed (code {child.returncode}):\n{output[-3000:]}"
        )


def _compilers_variables(scratch: str) -> dict[str, str]:
    """The child gets our imports and our processor, and none of the user's other settings."""
    imports = [path for path in sys.path if isinstance(path, str)]  # import skips any others
    imports.append(str(Path(__file__).parents[2]))
    _, name, features = _processor()
    return {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")} | {
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in imports),
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
        # PyTensor's own cache is unchecked too, and by default it needs a writable home folder.
        "PYTENSOR_FLAGS": "numba__cache=False,cxx=,base_compiledir=.,compiledir=.",
        "PYTENSORRC": os.devnull,
        "TMPDIR": scratch,
    }


def _wait(child: subprocess.Popen[str], progress: Progress) -> str:
    while True:
        progress.show(_COMPILING)
        with suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=0.2)[0]


def _prune(kernels: Path) -> None:
    """Delete the least recently used kernels, and builds whose process was killed."""
    with suppress(OSError):  # another process may be pruning too
        finished = sorted(kernels.glob("[0-9a-f]" * 32), key=lambda path: -path.stat().st_mtime)
        abandoned = [
            path
            for path in kernels.glob(f"{_BUILDING}*")
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER
        ]
        for path in [*finished[MAX_KERNELS:], *abandoned]:
            shutil.rmtree(path, ignore_errors=True)
