"""The `[alerts]` table."""

import msgspec


class AlertsSettings(msgspec.Struct, frozen=True):
    pass
