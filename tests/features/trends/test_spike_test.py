"""The spike test, over seeded simulations."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.special import expit, logit

from phoenix_trace_evals.features.trends.anomalies import find_spikes
from phoenix_trace_evals.features.trends.chart_series import checked_behind
from phoenix_trace_evals.features.trends.counts import Buckets, ConfigChange, Counts, Series
from phoenix_trace_evals.features.trends.scan import chance

START = datetime(2026, 3, 2, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)


class Changes(list):
    def changes(self, near):
        return self


@pytest.fixture
def luck():
    return np.random.default_rng(7)


def spikes(checked, *hits, step=DAY, changes=(), idle=0):
    """Each spike's rule, first bucket and last. `idle` more rules share the allowance of alarms."""
    checked = np.broadcast_to(checked, len(hits[0])).astype(float)
    buckets = Buckets(START, START, START + step * len(checked), step)
    series = [Series(str(at), np.array(one, float), checked, checked < 0) for at, one in enumerate(hits)]
    single = 3 * np.eye(len(checked))[0]
    series += [Series("idle", single, single, checked < 0)] * idle
    found, _ = find_spikes(Counts(buckets, checked, series, Changes(changes)))
    return sorted((int(one.rule), buckets.index_at(one.time), buckets.index_at(one.until) - 1) for one in found)


@pytest.mark.parametrize("rules", [1, 40])
def test_a_day_at_30_percent_is_found_wherever_it_falls(luck, rules):
    found = 0
    for run in range(280):
        day, checked = run % 14, luck.integers(60, 241, 14)
        hits = luck.binomial(checked, np.where(np.arange(14) == day, 0.3, 0.05))
        found += any(first == day for _, first, _ in spikes(checked, hits, idle=rules - 1))
    assert found / 280 >= 0.98


def test_it_is_found_when_every_day_has_only_60_traces(luck):
    days = np.arange(700) % 14
    rates = np.where(np.arange(14) == days[:, None], 0.3, 0.05)
    found = [spikes(60, hits, idle=2) for hits in luck.binomial(60, rates)]
    assert np.mean([day in [first for _, first, _ in one] for day, one in zip(days, found, strict=True)]) >= 0.97


@pytest.mark.parametrize(("rules", "runs"), [(1, 300), (12, 40), (40, 25)])
def test_quiet_days_raise_few_alarms(luck, rules, runs):
    alarms = 0
    for _ in range(runs):
        checked = luck.integers(60, 241, 14)
        found = spikes(checked, *luck.binomial(checked, 0.05, (rules, 14)))
        alarms += len({day for _, first, last in found for day in range(first, last + 1)})
    assert alarms / (runs * 14) < 0.007


def test_many_small_buckets_raise_few_alarms(luck):
    checked = luck.poisson(4, 14 * 24)
    assert sum(len(spikes(checked, luck.binomial(checked, 0.05), step=HOUR)) for _ in range(50)) / (50 * 14) < 0.01


def test_a_rate_that_always_wanders_raises_few_alarms(luck):
    rates = expit(logit(0.05) + luck.normal(0, 0.4, (150, 14)))
    assert sum(len(spikes(5000, luck.binomial(5000, one))) for one in rates) / rates.size < 0.01


@pytest.mark.parametrize(
    ("checked", "hits", "expected"),
    [
        pytest.param(60, [0] * 13 + [4], [(13, 13)], id="first hits"),
        pytest.param(60, [0] * 13 + [1], [], id="one first hit"),
        pytest.param([100] * 13 + [2], [5] * 13 + [2], [], id="two of two"),
        pytest.param(36, [0, 1, 0, 1, 0, 8, 9], [(5, 6)], id="two days of seven"),
        pytest.param(100, [5] * 4 + [30] * 10, [(4, 13)], id="most of the window"),
        pytest.param(100, [5] * 11 + [35, 5, 35], [(11, 11), (13, 13)], id="a recovery between two"),
        pytest.param(100, [25] * 9 + [2] * 5, [], id="a fix"),
        pytest.param(100, [25] * 7 + [2] * 5 + [25, 2], [(12, 12)], id="a relapse"),
        pytest.param(10**5, [5000] * 13 + [6000], [], id="sure but slight"),
        pytest.param([100] * 5 + [0, 0, 100], [5] * 5 + [0, 0, 40], [(7, 7)], id="after a gap"),
        pytest.param(100, [100] * 14, [], id="always"),
        pytest.param(100, [60], [], id="no history"),
    ],
)
def test_shapes(checked, hits, expected):
    assert [found[1:] for found in spikes(checked, hits, idle=5)] == expected


def test_a_change_of_config_excuses_only_the_rules_that_it_touched():
    step_up = [5] * 10 + [20, 40, 40, 40]
    change = ConfigChange(START + 10 * DAY, START + 11 * DAY, ["0"])
    assert [rule for rule, *_ in spikes(100, step_up, step_up, changes=[change])] == [1]
    assert spikes(100, [*step_up, 40, 95], changes=[change]) == [(0, 15, 15)]


def test_more_hits_are_never_likelier():
    chances = [chance(hits, 3000, np.full(13, 150.0), np.full(13, 3000.0)) for hits in range(100, 3001, 100)]
    assert chances == sorted(chances, reverse=True)
    assert chances[0] > 0.9 > 1e-6 > chances[-1]


@pytest.mark.parametrize(("size", "share", "error"), [(3360, 1, 0), (140, 1, 0), (3000, 0.7, 0.02), (3000, 0.1, 0.05)])
def test_counts_are_worked_out_from_means(luck, size, share, error):
    traces = np.full(60, float(size))
    checked = luck.binomial(size, share, 60)
    means = luck.binomial(checked, 0.03) / checked
    means[7], checked[7] = np.nan, 0
    found, estimated = checked_behind(means, traces)
    assert (found == checked)[~estimated].all()
    assert np.abs(found - checked).sum() / checked.sum() <= error
