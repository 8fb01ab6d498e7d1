"""Errors whose message is meant for the user, as it is, on one line."""


class TraceEvalsError(Exception):
    """The job could not be done, for a reason that the user can act on."""


class SourceError(TraceEvalsError, ValueError):
    """A file or dataframe does not hold traces that can be read."""


class ConfigError(TraceEvalsError, ValueError):
    """The config, an option or a rule's definition is wrong."""


class PhoenixError(TraceEvalsError):
    """Phoenix could not be reached, or refused a request."""


def crashes(errors: dict[str, str]) -> list[str]:
    """A line for each rule that raised."""
    return [f"the rule {rule} raised {error}" for rule, error in errors.items()]
