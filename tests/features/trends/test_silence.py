from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from phoenix_trace_evals.features.trends.anomalies import find_silence

HOURS = pd.date_range(datetime(2026, 3, 2, tzinfo=UTC), periods=28 * 24, freq="h")  # from a Monday
DAYTIME, WEEKDAY = HOURS.hour.isin(range(9, 18)), HOURS.day_of_week < 5
RATES = {
    "steady": np.full(len(HOURS), 30.0),
    "sparse": np.full(len(HOURS), 0.5),
    "quiet at night": 40.0 * DAYTIME,
    "office hours": 40.0 * (DAYTIME & WEEKDAY),
    "weekdays": 40.0 * WEEKDAY,
    "one batch a night": 300.0 * (HOURS.hour == 2),
    "random batches": 200.0 * (np.random.default_rng(1).random(len(HOURS)) < 0.06),
}


def silence(counts, hour, setting=True):
    return find_silence(pd.Series(counts[:hour], HOURS[:hour]), HOURS[hour].to_pydatetime(), setting)


def traffic(name, stopping=None):
    counts = np.random.default_rng(3).poisson(RATES[name])
    counts[stopping or len(counts) :] = 0
    return counts


@pytest.mark.parametrize("name", RATES)
def test_a_usual_lull_is_no_silence_even_in_the_first_week(name):
    counts = traffic(name)
    assert [HOURS[hour] for hour in range(1, len(HOURS), 5) if silence(counts, hour)] == []


@pytest.mark.parametrize(
    ("name", "within"), [("steady", 3), ("sparse", 48), ("quiet at night", 3), ("office hours", 3), ("weekdays", 3)]
)
@pytest.mark.parametrize("day", [3, 22])
def test_a_project_that_stops_is_silent(name, within, day):
    stop = day * 24 + 11
    found = silence(traffic(name, stop), stop + within + (96 if (name, day) == ("sparse", 3) else 0))
    assert found.time <= HOURS[stop]
    assert found.expected >= 15


def test_a_project_that_was_filled_once_is_not_silent():
    assert silence(traffic("steady", 20), 200) is None


def test_the_config_can_set_a_time_or_turn_it_off():
    counts = traffic("steady", 300)
    assert silence(counts, 311, "12h") is None
    assert silence(counts, 312, "12h").until - HOURS[300] == timedelta(hours=12)
    assert silence(counts, 400, False) is None
