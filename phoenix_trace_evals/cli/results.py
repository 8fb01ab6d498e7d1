"""Printing the result of `stats`, `calibrate`, `review` or `dataset`."""

from typing import TYPE_CHECKING

from .options import Format
from .output import show, tell_trouble

if TYPE_CHECKING:
    from ..analysis.result import Result


def present(result: "Result", output: Format) -> None:
    from ..render.sections import result_json, terminal_text

    show(result_json(result) if output is Format.JSON else terminal_text(result))
    tell_trouble(result.notes, result.troubles)
