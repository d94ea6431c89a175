"""One line of progress for a person who is watching. It leaves nothing behind."""

import sys
import time
from contextlib import suppress
from typing import Any, Self

_PATIENCE = 0.2  # seconds before the first line, and between lines
_BAR = 20


class Progress:
    def __init__(self, wanted: bool) -> None:
        self._in_notebook = wanted and _in_live_notebook()
        self.visible = self._in_notebook or (wanted and bool(sys.stderr) and sys.stderr.isatty())
        self._start = self._shown = time.monotonic()
        self._display: Any = None
        self._width = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._display:
            self._display.update({}, raw=True)
        elif self._width:
            _write("\r" + " " * self._width + "\r")

    def show(self, activity: str, share: float | None = None) -> None:
        now = time.monotonic()
        if not self.visible or now - self._shown < _PATIENCE:
            return
        self._shown = now
        bar = "" if share is None else f" [{'#' * round(share * _BAR):.<{_BAR}}] {share:.0%}"
        line = f"{activity}{bar} {now - self._start:.0f} s"
        if self._in_notebook:
            from IPython.display import DisplayHandle

            send = self._display.update if self._display else None
            self._display = self._display or DisplayHandle()
            (send or self._display.display)({"text/plain": line}, raw=True)
        else:
            self._width = max(self._width, len(line))
            _write(f"\r{line:<{self._width}}")


def _write(text: str) -> None:
    with suppress(OSError):  # a terminal that was closed meanwhile must not cost the fit
        print(text, end="", file=sys.stderr, flush=True)


def _in_live_notebook() -> bool:
    """nbconvert and Quarto run cells with input disabled, which tells them from a person."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = getattr(shell, "parent_header", None) or {}
    return bool(request.get("content", {}).get("allow_stdin"))
