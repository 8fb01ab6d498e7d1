"""The `trace-evals` command. Each command imports its work when it runs, so that `--help` is quick."""

import atexit
import gc
import importlib.util
import os
import sys
import threading
import traceback
from contextlib import suppress

import click

from .errors import TraceEvalsError
from .features.commands import command
from .output.console import COULD_NOT, complain
from .plugins import foreign_modules
from .version import VERSION

# Imports and the model make many objects and few cycles. Python's own threshold is 700 or 2,000.
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_INTERRUPTED = 130
# A line for each folder in `features`: the functions and click groups in its `command.py`.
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


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, as a failed gate does
            sys.exit(_INTERRUPTED)


@click.group(
    "trace-evals",
    cls=_Program,
    epilog="Phoenix's endpoint and key come from PHOENIX_ENDPOINT and PHOENIX_API_KEY. "
    "Exit status: 0 fine, 1 the gate failed, 2 the job could not be done.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, message="%(version)s", help="Print the version.")
def app() -> None:
    """Find the faults in AI agents' traces, and chart them in Arize Phoenix."""


for feature, names in _FEATURES.items():
    for name in names:
        found = getattr(importlib.import_module(f".features.{feature}.command", __package__), name)
        app.add_command(found if isinstance(found, click.Group) else command(found))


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


def as_process() -> None:
    """`main`, and then an end without the tenth of a second that Python takes to free every object of every module."""
    try:
        main()
    except SystemExit as ended:
        # A plugin or a file of rules may have left a file open, which only freeing it would flush.
        if foreign_modules or threading.active_count() > 1 or not isinstance(ended.code, int):
            raise
        atexit._run_exitfuncs()
        with suppress(OSError, AttributeError):  # the reader has gone, or there was none
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(ended.code)


def _skip_phoenix_server_import() -> None:
    """Where the server is installed, `phoenix/__init__.py` imports all of it: 8 s and 400 MB that no command needs."""
    if "phoenix" not in sys.modules and (spec := importlib.util.find_spec("phoenix")):
        sys.modules["phoenix"] = importlib.util.module_from_spec(spec)
