import warnings

import pandas as pd
import pytest
import tenacity
from judge_server import serving

from phoenix_trace_evals import judge
from phoenix_trace_evals.features.judge import client


@pytest.fixture
def jev(monkeypatch, tmp_path):
    monkeypatch.setattr(client, "_BACKOFF", tenacity.wait_fixed(0.01))
    monkeypatch.setattr(client, "_FIRST_WAIT", 0.01)
    with serving(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def judged():
    """Judge all of these runs, with no rate limit to wait for. One rule is enough to flag some."""

    def run(*runs, select=("false_success",), **settings):
        spans = pd.concat([one if isinstance(one, pd.DataFrame) else one.spans() for one in runs], ignore_index=True)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return judge(spans, config={}, select=select, **{"sample": 1, "requests_per_second": 5000} | settings)

    return run
