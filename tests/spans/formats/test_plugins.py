import re
import sys
from pathlib import Path

import pytest

from phoenix_trace_evals import ConfigError, read
from phoenix_trace_evals.spans.formats import third_party

MANUAL = Path(__file__).parents[3] / "docs" / "formats.md"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def installing(source):
        info = tmp_path / "site" / "acme-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[{third_party.ENTRY_POINTS}]\nacme = acme_chat\n")
        (info.parent / "acme_chat.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        third_party.installed.cache_clear()

    yield installing
    sys.modules.pop("acme_chat", None)
    third_party.installed.cache_clear()


def test_the_manuals_format(install, write, spans_of):
    install(re.search(r"```python\n(# acme_chat\.py.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    write("runs/a.chat.gz", "ACME CHAT\nuser: Is it open?\nassistant: Until six.\n")
    write("runs/b.chat", b"ACME CHAT\n\xff")
    found = spans_of("runs")
    assert (found.root["input.value"], found.root["output.value"]) == ("Is it open?", "Until six.")
    assert found.problems[0].startswith("runs/b.chat: the reader of acme raised UnicodeDecodeError")


def test_a_format_that_does_not_load_is_named(install, write):
    install("import acme_missing")
    with pytest.raises(ConfigError, match="the plugin acme_chat does not load: ModuleNotFoundError"):
        list(read(write("run.json", [{"role": "user", "content": "Hi"}])))
