"""The `[gate]` table."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

Level = Literal["error", "warning", "info", "never"]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Percentage = Annotated[str, msgspec.Meta(pattern=r"^(100|\d?\d(\.\d+)?) ?%$")]


class GateSettings(msgspec.Struct, frozen=True):
    fail_on: Level = "error"
    max_rates: dict[str, Share | Percentage] = {}
    accepted: Path | None = None
