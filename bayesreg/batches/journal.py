"""Small results of many fits, in a file that lets an interrupted run resume."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from bayesreg.batches.running import Outcomes, Runner
from bayesreg.errors import CacheWarning, SavedFitError, warn
from bayesreg.store.regular_files import check_regular_file, explained
from bayesreg.store.sealed_file import fit_path

_HEADER = b'{"bayesreg_journal": 1}\n'
_KEY_VERSION = b"2"
"""Part of every key, so that results of 0.1.0, which had faults in fitting, are not reused."""


def fingerprint(*inputs: Any) -> str:
    """Of all that a task's result depends on: frames, and whatever msgspec encodes."""
    digest = hashlib.sha256(_KEY_VERSION)
    for each in inputs:
        if isinstance(each, pd.DataFrame):
            rows = pd.util.hash_pandas_object(each, index=False).to_numpy("<u8")
            orders = [list(x.cat.categories) for _, x in each.select_dtypes("category").items()]
            each = [list(each), orders, hashlib.sha256(rows.tobytes()).hexdigest()]
        digest.update(msgspec.json.encode(each))
    return digest.hexdigest()


def run_with_journal(
    runner: Runner, tasks: Mapping[str, Callable[[], Any]], key: Callable[[str], str], file: object
) -> Outcomes[Any]:
    """The tasks return JSON values. Each is a line of the file, under the `key` of its name."""
    if file is None:
        return runner.run(tasks, lambda name: None, lambda name, result: None)
    path = fit_path(file, ".jsonl")
    known = _read(path)
    return runner.run(
        tasks, lambda name: known.get(key(name)), lambda name, x: _append(path, key(name), x)
    )


def _read(path: Path) -> dict[str, Any]:
    with explained("write", path):
        check_regular_file(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            file.seek(0)
            if not _HEADER.startswith(header := file.read(len(_HEADER))):
                raise SavedFitError(f"{path} is not a bayesreg journal. It was left as it is.")
            lines = file.read().splitlines()
            file.write(_HEADER[len(header) :])  # a full disk may have cut it short
    # A line that was cut short or changed is left out, and its task runs again.
    whole = (json.loads(line) for line in lines if line and line == _line(line[21:-1]))
    return dict(entry for _, entry in whole)


def _line(entry: bytes) -> bytes:
    return b'["%s", %s]' % (hashlib.sha256(entry).hexdigest()[:16].encode(), entry)


def _append(path: Path, key: str, result: Any) -> None:
    try:
        check_regular_file(path)
        with path.open("ab") as file:
            # The break comes first, in case the last line was cut short.
            file.write(b"\n" + _line(json.dumps([key, result]).encode()))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        warn(f"A result was not saved in {path}: {error.strerror}.", CacheWarning)
    except SavedFitError as error:
        warn(f"A result was not saved: {error}", CacheWarning)
