"""The `[judge]` table."""

import msgspec


class JudgeSettings(msgspec.Struct, frozen=True):
    pass
