"""The optional judge: typed questions about each step and each trace, put to Jev or to a chat model."""

from .judge import Judge

__all__ = ["Judge"]
