"""Keep PyTensor importable where its cache directories, by default under $HOME, are read-only."""

import atexit
import configparser
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def redirect_unwritable_directories() -> None:
    """Append a temporary directory to PYTENSOR_FLAGS for each configured one that is unwritable.

    PyTensor creates its directories on import, so this must run before any import of it.
    """
    # PyTensor reports a malformed configuration itself, and a saved fit opens without PyTensor.
    with suppress(OSError, ValueError, RuntimeError, configparser.Error):
        for setting, directory in _read_configured_directories().items():
            # With a %, the value is a template that only PyTensor can expand.
            if "%" not in directory and not _is_writable(Path(directory).expanduser()):
                replacement = tempfile.mkdtemp(prefix="bayesreg-pytensor-")
                atexit.register(shutil.rmtree, replacement, ignore_errors=True)
                flags = os.environ.get("PYTENSOR_FLAGS", "")
                os.environ["PYTENSOR_FLAGS"] = f"{flags},{setting}={shlex.quote(replacement)}"


def _read_configured_directories() -> dict[str, str]:
    """Return the directories by setting. As in PyTensor, the flags override the rc files."""
    local_data = os.environ.get("LOCALAPPDATA") if sys.platform == "win32" else None
    default = Path(local_data, "PyTensor") if local_data else Path("~", ".pytensor")
    parser = configparser.RawConfigParser()
    rc_paths = os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep)
    parser.read(Path(path).expanduser() for path in rc_paths)
    lexer = shlex.shlex(os.environ.get("PYTENSOR_FLAGS", ""), posix=True)
    lexer.whitespace, lexer.whitespace_split = ",", True
    settings = {"base_compiledir": str(default)}
    settings |= parser["global"] if parser.has_section("global") else {}
    settings |= dict(flag.strip().split("=", 1) for flag in lexer if "=" in flag)
    return {name: settings[name] for name in ("base_compiledir", "compiledir") if name in settings}


def _is_writable(directory: Path) -> bool:
    """Return whether a file can be created in `directory`, or in its nearest existing ancestor."""
    try:
        existing = next(filter(os.path.exists, (directory, *directory.absolute().parents)))
        tempfile.TemporaryFile(dir=existing).close()
    except OSError:
        return False
    return True
