from functools import partial
from typing import Annotated

from ...errors import ConfigError, TraceEvalsError
from ...output.console import Format, counted, present, tell
from .. import options
from ..commands import Option

_EVERY_HELP = "The length of a bucket, such as 15m, 1h or 1d. [default: 1d, or 1h for a window of up to 3 days]"
_SINCE_HELP = f"{options.TIME_HELP} [default: 30 buckets, or 48 if they are under a day; for files, all]"
_ZONE_HELP = "Where days begin, such as UTC or Asia/Tokyo. [default: this machine's, as in Phoenix's charts]"
_WEBHOOK_HELP = "Post new incidents to this Slack-compatible URL, once each. [default: TRACE_EVALS_WEBHOOK]"


def trends(
    files: options.Files = None,
    project: options.Project = None,
    every: Annotated[str | None, Option(metavar="LENGTH", help=_EVERY_HELP)] = None,
    since: Annotated[str | None, Option(metavar="TIME", help=_SINCE_HELP)] = None,
    until: options.Until = None,
    where: options.Where = None,
    config: options.ConfigFile = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exact: Annotated[bool, Option("--exact", help="Wait for Phoenix to count a large project's rows.")] = False,
    timezone: Annotated[str | None, Option(metavar="ZONE", help=_ZONE_HELP)] = None,
    output: Annotated[Format, options.format_option(Format.CSV, Format.MARKDOWN)] = Format.TEXT,
    html: options.Html = None,
    webhook: Annotated[str | None, Option(metavar="URL", help=_WEBHOOK_HELP)] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say whether an alert is due, and send none.")] = False,
) -> None:
    """Show hit rates over time, find and explain their spikes, and alert on them.

    A spike needs 3 hits, twice the usual odds, and 20 other traces to compare with. The usual rate includes the 14 days
    or buckets before the window, and times before and after a change of config are judged apart. A high start that
    falls is taken for a fix, and over 8 bursts for normal. Spikes do not change the exit status.

    Other people's annotations of the same name, and runs that record no time, are left out. On a project it alerts as
    annotate does, but with --until only if you give --webhook.
    """
    from ...engine.plan import make_plan
    from ...server.connection import Phoenix, Project
    from ..evaluation import read
    from .api import find_trends
    from .webhook import Webhook

    plan = make_plan(config, options.listed(select) or None, options.listed(ignore))
    is_whole_project = not (files or where)
    if (webhook is not None or dry_run) and not is_whole_project:
        raise ConfigError("alerts are for a whole Phoenix project, which keeps the record of them: give only --project")
    # A look at the past must not alert just because a webhook is set for the scheduled job.
    if webhook is None and is_whole_project and not until:
        webhook = plan.config.alerts.url
    hook = None if webhook is None else Webhook(webhook)
    target = read(*files, project=project, where=where, keep_going=True) if files else Phoenix().project(project)
    progress = partial(counted, doing="Evaluating")
    result = find_trends(target, plan, every, since, until, where, exact=exact, timezone=timezone, progress=progress)
    result.explain()
    if isinstance(target, Project) and (hook or dry_run):
        from .alerts import alert_project, outcome

        try:
            alerted = alert_project(target, plan, None if dry_run else hook, result)
            result.alert_sent = bool(alerted.news) and not dry_run
            tell(outcome(alerted, dry_run=dry_run))
        except TraceEvalsError as error:
            result.problems.append(str(error))
    present(result, output, html=html)
