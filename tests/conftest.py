import gc
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from hypothesis import settings

from phoenix_trace_evals.cli import main

pytest_plugins = ["phoenix_fixtures"]

ROOT = Path(__file__).parents[1]
SHOTS = ROOT / "test-output"
QUIET_BROWSER = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_OWN_SETTINGS = ("PHOENIX_", "OTEL_", "TYPESAFE_", "TRACE_EVALS_WEBHOOK")

# Far from UTC, and with a half hour, so that a local time taken for UTC shows.
os.environ["TZ"] = "IST-5:30"
time.tzset()

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"phoenix_in", "browser", "scheduler"} & set(item.fixturenames):
            item.add_marker("server")


def pytest_collection_finish():
    """Or Python would search the modules and the thousands of tests for garbage, again and again."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Every test gets one, and pytest's own lists all the earlier ones to number the next."""
    return Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No test sees the developer's own Phoenix, judge, webhook or config."""
    for name in [name for name in os.environ if name.startswith(_OWN_SETTINGS)]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """Real traces, which are not part of the repository."""
    folder = Path(os.environ.get("TRACE_EVALS_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the sample traces: set TRACE_EVALS_DATA to their folder")
    return folder


class Ran:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    def refused(self, *words):
        """Status 2, and one line on stderr that holds the words."""
        assert self.status == 2, self.out + self.err
        assert len(self.err.splitlines()) == 1, self.err
        assert all(word in self.err for word in words), self.err


@pytest.fixture(scope="session")
def cli():
    """Run `trace-evals` as a user does. Keywords are environment variables."""

    def run(*arguments, **environment):
        command = [Path(sys.executable).with_name("trace-evals"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=600)
        return Ran(done.returncode, done.stdout, done.stderr)

    return run


@pytest.fixture
def command(monkeypatch):
    """As `cli`, but in this process, which saves a second of imports."""

    def run(*arguments, **environment):
        out, err = io.StringIO(), io.StringIO()
        with monkeypatch.context() as patched, redirect_stdout(out), redirect_stderr(err):
            patched.setattr(sys, "argv", ["trace-evals", *map(str, arguments)])
            for name, value in environment.items():
                patched.setenv(name, value)
            with pytest.raises(SystemExit) as ended:
                main()
        return Ran(ended.value.code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="module")
def browser():
    """For one module, since Playwright's event loop would be in the way of other tests' asyncio."""
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    SHOTS.mkdir(exist_ok=True)
    with sync_playwright() as tool, tool.chromium.launch(executable_path=path, args=QUIET_BROWSER) as running:
        yield running


@pytest.fixture
def opened(browser):
    """Open one of our HTML files, and save a picture of it in test-output/. It must ask for nothing else."""
    context = browser.new_context(viewport={"width": 1400, "height": 900}, offline=True)
    asked = []
    context.on("request", lambda request: asked.append(request.url))

    def open_file(path, *, scheme="light"):
        page = context.new_page()
        page.emulate_media(color_scheme=scheme)
        page.goto(path.absolute().as_uri())
        page.screenshot(path=SHOTS / f"{path.stem}-{scheme}.png")
        return page

    yield open_file
    context.close()
    assert [url for url in asked if not url.startswith("file:")] == []
