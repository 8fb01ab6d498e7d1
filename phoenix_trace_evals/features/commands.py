"""A click command from a function whose parameters are each annotated with an `Option` or an `Argument`.

Typer reads signatures like these too, but it validates with pydantic, which adds a fifth to a short command's time.
"""

import inspect
from collections.abc import Callable
from enum import Enum, EnumType
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import click


class Option:
    """The settings are click's. The flag, the type and the default are the parameter's, unless they are given."""

    def __init__(self, *flags: str, **settings: Any) -> None:
        self.flags, self.settings = flags, settings


class Argument(Option):
    pass


def command(function: Callable[..., None], short_help: str | None = None) -> click.Command:
    return click.Command(
        function.__name__,
        callback=function,
        params=list(map(_parameter, inspect.signature(function).parameters.values())),
        help=function.__doc__,
        # Without this, the list of commands cuts each summary off at the terminal's edge.
        short_help=short_help or (function.__doc__ or "").partition("\n")[0],
    )


def _parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, declared = get_args(parameter.annotation)
    kind = get_args(kind)[0] if NoneType in get_args(kind) else kind
    is_list = get_origin(kind) is list
    settings: dict[str, Any] = {"callback": _list_or_none} if is_list else {"type": _type_of(kind)}
    default = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    settings |= {"required": True} if default is parameter.empty else {"default": default}
    if isinstance(declared, Argument):
        return click.Argument([parameter.name], nargs=-1 if is_list else 1, **settings | declared.settings)
    settings |= {"multiple": is_list, "is_flag": kind is bool or None, "show_default": bool(default)}
    flags = declared.flags or ["--" + parameter.name.replace("_", "-")]
    return click.Option([*flags, parameter.name], **settings | declared.settings)


def _type_of(kind: Any) -> Any:
    if isinstance(kind, EnumType):
        return click.Choice(kind, case_sensitive=False)
    return click.Choice(get_args(kind), case_sensitive=False) if get_origin(kind) is Literal else kind


def _list_or_none(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None
