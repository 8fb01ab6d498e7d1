import signal
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from click import IntRange

from ...output.console import progress, show, tell
from ..commands import Option


def demo(
    wait: Annotated[bool, Option("--wait/--no-wait", help="Keep Phoenix running until Ctrl-C.")] = True,
    port: Annotated[int, Option(type=IntRange(0, 65535), help="Phoenix's port on loopback. 0 takes a free one.")] = 0,
) -> None:
    """Start a Phoenix on this machine, trace a sample agent's week, annotate it and print links."""
    from ...engine.plan import make_plan
    from ...server.connection import Phoenix
    from ..annotate.job import Job
    from ..annotate.run import JobSettings
    from ..annotate.view import show_problems
    from .embedded import EmbeddedPhoenix
    from .week import PROJECT, SHOWCASE_TRACE_ID, send_week

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="trace-evals-demo-") as folder:
        server = EmbeddedPhoenix(Path(folder), port)
        tell("Starting Phoenix on loopback. This takes about half a minute.")
        with server:
            phoenix = Phoenix(server.client())
            tell("Tracing a week of a chat assistant, whose prompt changed two days ago.")
            with progress("Tracing", "spans") as advance:
                project = send_week(phoenix, advance)
            done = Job(project, JobSettings(make_plan({}), alerts=False)).run(since="8d")
            show(
                [
                    f"Wrote {done.written.rows:,} annotations to the project {PROJECT}.",
                    f"A refund that never happened:    {phoenix.url}/redirects/traces/{SHOWCASE_TRACE_ID}",
                    f"The jump after the prompt change: {project.link('metrics')}?timeRangeKey=7d",
                    '  (scroll to the foot of that page, to the charts under "Trace annotation scores")',
                    f"Try it yourself: PHOENIX_ENDPOINT={phoenix.url} trace-evals check --project {PROJECT}",
                    f"See what the new prompt changed: PHOENIX_ENDPOINT={phoenix.url} "
                    f"trace-evals compare --project {PROJECT} --since 8d --by prompt",
                ]
            )
            show_problems(done)
            if wait:
                tell("Phoenix is running. Press Ctrl-C to stop it and delete its data.")
                server.wait()
