"""Ways to do harm, and processes to do it to."""

import errno
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager


def start(code, *arguments, **variables):
    """Python in a process group of its own, as a terminal would start it."""
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(child):
    output, errors = child.communicate(timeout=300)
    assert child.returncode == 0, errors
    return output.strip(), errors


def wait_for(folder, pattern, child):
    while not any(folder.glob(pattern)) and child.poll() is None:
        time.sleep(0.001)


def flipped(content, random):
    damaged = bytearray(content)
    damaged[_place(content, random)] ^= random.randrange(1, 256)
    return bytes(damaged)


def truncated(content, random):
    return content[: _place(content, random)]


def _place(content, random):
    """Anywhere, but more often near the ends, where the headers and checksums are."""
    near = min(int(len(content) ** random.random()) - 1, len(content) - 1)
    return random.choice([random.randrange(len(content)), near, len(content) - 1 - near])


@contextmanager
def full_disk(folder, free):
    """Leave about `free` bytes on the folder's disk."""
    assert shutil.disk_usage(folder).total <= 2**26, "pass --folder on a disk of up to 64 MB"
    ballast = folder / "ballast"
    with ballast.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        file.truncate(file.tell() - free)
    try:
        yield
    finally:
        ballast.unlink()
