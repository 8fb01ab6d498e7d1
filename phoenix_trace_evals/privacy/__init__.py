"""The one redactor. Whatever we print, store or send of a trace goes through it, and rules keep the raw values."""

from .credentials import secrets_in, signs_of_secrets
from .labels import kind_of_field
from .redactor import (
    Redactor,
    digest,
    digest_in,
    distinct_name,
    quote,
    redact,
    redact_both,
    redact_value,
    stand_in,
    without_cut_value,
)

__all__ = [
    "Redactor", "digest", "digest_in", "distinct_name", "kind_of_field", "quote", "redact", "redact_both",
    "redact_value", "secrets_in", "signs_of_secrets", "stand_in", "without_cut_value",
]  # fmt: skip
