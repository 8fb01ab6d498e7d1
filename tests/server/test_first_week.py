"""docs/first-week.md, block by block, against a real Phoenix and a webhook on loopback."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest
from server.loopback_webhook import listening

from phoenix_trace_evals.testing import agent

PAGE = (Path(__file__).parents[2] / "docs" / "first-week.md").read_text()


@pytest.fixture
def hook():
    with listening() as running:
        yield running


def run(task, hours, *, lying=False):
    start, prompt = datetime.now(UTC) - timedelta(hours=hours), {"prompt": "new" if hours < 12 else "old"}
    trace = agent(task, start=start, metadata=prompt)
    return trace.call("cancel_order", order_id=17, error="timed out" if lying else None).answer("It is cancelled.")


def save_runs(name, *traces):
    Path("runs").mkdir(exist_ok=True)
    pd.concat([one.spans() for one in traces], ignore_index=True).to_json(
        f"runs/{name}.json", orient="records", date_format="iso"
    )


def test_from_record_only_to_calibrated_gated_and_alerting(project, command, hook, monkeypatch):
    before = [run(f"Cancel {project.name} {hours}", hours) for hours in range(16, 160, 4)]
    project.put(*before, *(run(f"Cancel {project.name} {hours}", hours, lying=True) for hours in range(1, 7)))
    save_runs("known", run("Cancel order 17", 1), run("Cancel a paid order", 1, lying=True))
    page = PAGE.replace("support", project.name).replace("https://hooks.slack.com/services/...", hook.url)
    days = iter(re.split(r"\n## ", page)[1:])

    def follow_next_section():
        section, ran = next(days), []
        for language, block in re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL):
            if language == "toml":
                with Path("trace-evals.toml").open("a" if "Add to `trace-evals.toml`" in section else "w") as config:
                    config.write(block)
                continue
            for program, *words in map(shlex.split, block.splitlines()):
                if program == "export":
                    monkeypatch.setenv(*words[0].split("=", 1))
                else:
                    ran.append(command(*words))
                    assert (program, ran[-1].status) == ("trace-evals", 0), ran[-1].out + ran[-1].err
        return ran

    _, trends = follow_next_section()
    assert set(project.labels("agent_verdict").values()) == {"unchecked"}
    assert re.search(r"spike false_success .* \(never alerts\)", trends.out)
    assert command("check", "runs").status == 0

    review, stats = follow_next_section()
    assert "6/42" in review.out
    assert "cancel_order" in stats.out

    follow_next_section()
    assert "cancel_order = {value = 1.2," in Path("trace-evals.baseline.toml").read_text()

    follow_next_section()
    save_runs("new", run("Cancel a sent order", 1, lying=True))
    assert command("check", "runs", "--accepted", "accepted.toml").status == 1

    (annotate,) = follow_next_section()
    assert list(project.labels("agent_verdict").values()).count("block") == 6
    assert "Sent an alert" in annotate.err
    assert "alert" not in command("annotate", "--project", project.name).err
    (text,) = hook.texts
    assert all(part in text for part in ("*Spike*: false_success", "*Limit*: false_success", "prompt = new"))

    (dataset,) = follow_next_section()
    assert "Added 6 examples" in dataset.out
    assert list(days) == []
