import re
from functools import partial
from pathlib import Path
from typing import Annotated

from ...errors import ConfigError
from ...output.console import Format, counted, present, show
from .. import options
from ..commands import Argument, Option

_ID = re.compile(r"[0-9a-f]{8}", re.IGNORECASE)
_SOURCE_HELP = "Trace files or folders, and the id of a problem to show in full."


def problems(
    words: Annotated[list[str] | None, Argument(metavar="[ID] [FILES]...", help=_SOURCE_HELP)] = None,
    project: options.Project = None,
    since: Annotated[str | None, Option(metavar="TIME", help=f"{options.TIME_HELP} [default: 30d]")] = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    annotation: options.OutcomeAnnotation = None,
    outcomes: options.Outcomes = None,
    output: Annotated[Format, options.format_option(Format.MARKDOWN)] = Format.TEXT,
    html: options.Html = None,
    mute: Annotated[bool, Option("--mute", help="Suppress the problem with that id, in the config.")] = False,
    reason: Annotated[str, Option(metavar="TEXT", help="Why it is muted.")] = "",
) -> None:
    """List findings by their cause, worst first: since when, how many users, examples and the fix.

    From Phoenix it reads what annotate stored, and people's marks. Files are evaluated.

    Failed calls are one problem if they have the same tool and kind of error, less ids, numbers and names. Calls that
    should not have been made go by rule and tool, and a coding agent's conduct by rule. Other findings, and those of
    your own rules, go by rule and message, less numbers, paths and quotations.
    """
    from msgspec.structs import replace

    from ...values import to_json
    from ..evaluation import read, with_outcomes
    from . import api
    from .problem import grouped
    from .sources import HISTORY

    ids = [word for word in words or () if _ID.fullmatch(word) and not Path(word).exists()]
    files = [word for word in words or () if word not in ids]
    if len(ids) > 1:
        raise ConfigError("give one problem's id at a time")
    if (mute or reason) and not (mute and ids and reason.strip()):
        raise ConfigError('to mute a problem, give its id, --mute and --reason "why it does not matter"')
    start = since or (None if files else HISTORY)
    source = read(*files, project=project, since=start, until=until, where=where, keep_going=True)
    evaluated_here = [source] if files else []  # only the rules need each run's outcome
    settings = with_outcomes(config, *evaluated_here, file=outcomes, annotation=annotation)
    if annotation:
        settings = replace(settings, tasks=replace(settings.tasks, annotation=annotation))
    progress = partial(counted, doing="Checking")
    traffic = api.traffic_in(source, settings, options.listed(select) or None, options.listed(ignore), progress)
    if mute:
        every_problem = grouped(traffic)
        path, added = api.mute(api.with_id(ids[0], every_problem), every_problem, reason.strip())
        text = [f"Added to {path}:", "", *added.splitlines()]
        show(to_json({"muted": ids[0], "config": str(path), "added": added}) if output is Format.JSON else text)
    else:
        present(api.listed(traffic, ids[0] if ids else None), output, html=html)
