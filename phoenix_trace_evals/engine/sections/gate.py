"""The `[gate]` table."""

import msgspec


class GateSettings(msgspec.Struct, frozen=True):
    pass
