"""The `trace-evals` command. Each command imports its work when it runs, so that `--help` is quick."""

import gc
import importlib.util
import os
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from .errors import ConfigError, TraceEvalsError
from .output.console import COULD_NOT, complain
from .version import VERSION

# Imports and the model make many objects and few cycles. Python's own threshold is 700 or 2,000.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
# A line for each folder in `features`: the functions and Typers in its `command.py`.
_FEATURES = {
    "demo": ["demo"],
    "check": ["check", "rules"],
    "annotate": ["annotate", "upload", "remove"],
    "compare": ["compare"],
    "paths": ["paths", "golden"],
    "judge": ["judge"],
    "trends": ["trends"],
    "problems": ["problems"],
    "tuning": ["stats", "calibrate", "review", "dataset"],
}


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Of a repeated option that takes one value the last counts, but a project must not be dropped in silence."""
        name, command, rest = super().resolve_command(ctx, args)
        inner, words = command, rest
        while isinstance(inner, TyperGroup) and words:
            inner, words = inner.get_command(ctx, words[0]), words[1:]
        if inner:
            parser = inner.make_parser(inner.context_class(inner, ctx, resilient_parsing=True))
            _, _, given = parser.parse_args(list(words))
            if sum("--project" in option.opts and not option.multiple for option in given) > 1:
                raise ConfigError(f"{name} takes one --project: run it once for each")
        return name, command, rest


app = typer.Typer(
    cls=_Commands,
    help="Find the faults in AI agents' traces, and chart them in Arize Phoenix.",
    epilog="Phoenix's endpoint and key come from PHOENIX_ENDPOINT and PHOENIX_API_KEY. "
    "Exit status: 0 fine, 1 the gate failed, 2 the job could not be done.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for feature, commands in _FEATURES.items():
    for name in commands:
        command = getattr(importlib.import_module(f".features.{feature}.command", __package__), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, short_help=command.info.help)
        else:
            # Without a short help, the list of commands cuts each summary off at the terminal's edge.
            app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(VERSION)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    # NumPy starts a thread for each core as it is imported, and nothing here multiplies large matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator holds on to about 50 MB that it no longer uses.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _skip_phoenix_server_import()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app(prog_name="trace-evals")
    except TraceEvalsError as error:
        complain(str(error))
        sys.exit(COULD_NOT)
    except Exception:  # a bug, which must not look like a failed gate
        traceback.print_exc()
        sys.exit(COULD_NOT)
    finally:
        gc.freeze()  # or Python would search every module for garbage on its way out


def _skip_phoenix_server_import() -> None:
    """Where the server is installed, `phoenix/__init__.py` imports all of it: 8 s and 400 MB that no command needs."""
    if "phoenix" not in sys.modules and (spec := importlib.util.find_spec("phoenix")):
        sys.modules["phoenix"] = importlib.util.module_from_spec(spec)
