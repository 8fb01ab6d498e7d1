"""A package adds conventions by entry point. The module is the manual's own example."""

import pytest
from conventions.recorded import ARGUMENTS, CLAIM, ERROR, TASK, frame_of, otlp, saved, span, user
from manual import ROOT, blocks


@pytest.fixture
def install(tmp_path):
    (example,) = (one for one in blocks((ROOT / "docs" / "conventions.md").read_text()) if one.language == "python")

    def installed(source=example.text):
        (info := tmp_path / "site" / "acme-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[phoenix_trace_evals.conventions]\nacme = acme_tracing\n")
        (info.parent / "acme_tracing.py").write_text(source)
        return {"PYTHONPATH": str(info.parent)}

    return installed


@pytest.fixture
def trace():
    result = {"acme_payload": ERROR, "fine": False}
    reply = {"role": "assistant", "content": [{"type": "speech", "words": CLAIM}], "finish_reason": "too_long"}
    action = {"acme.step": "action", "acme.action": "renew_permit", "acme.given": ARGUMENTS, "acme.returned": result}
    model = {"acme.step": "model", "acme.given": [user()], "acme.returned": reply}
    return saved(otlp(span("run", {"acme.step": "run", "acme.given": TASK}, span("a", action), span("m", model))))


def told(ran):
    (trace,) = ran.json["traces"]
    return trace["verdict"], trace["conventions"], sorted(finding["rule"] for finding in ran.json["findings"])


READ = "block", "Acme", ["cut_off_output", "false_success", "unrecovered_error"]


def test_an_installed_convention_is_read(cli, install, trace):
    assert told(cli("check", trace, "--format", "json")) == ("unchecked", "", [])
    assert told(cli("check", trace, "--format", "json", **install())) == READ


def test_its_attributes_are_fetched_from_phoenix(cli, install, trace, project):
    project.put(frame_of(trace))
    assert told(cli("check", "-p", project.name, "--format", "json", **install())) == READ


@pytest.mark.parametrize(
    ("source", "words"), [("import no_such_module", "no_such_module"), ("X = 1", "has no Convention")]
)
def test_one_that_does_not_load_is_named(cli, install, trace, source, words):
    cli("check", trace, **install(source)).refused("acme_tracing", words)


def test_a_file_that_it_never_closed_keeps_what_was_written(cli, install, trace, tmp_path):
    source = "from phoenix_trace_evals import Wrapper\nW = Wrapper('w', ())\nF = open('log.txt', 'w')\nF.write('hi')"
    cli("check", trace, **install(source))
    assert (tmp_path / "log.txt").read_text() == "hi"
