import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats

from phoenix_trace_evals.distributions import log_gamma, normal_tail, ranking, t_95
from phoenix_trace_evals.engine.path_matching import _pairing


def test_they_agree_with_scipy():
    x, degrees = np.geomspace(1e-9, 1e12, 500), np.arange(1, 300)
    assert log_gamma(x) == pytest.approx(special.gammaln(x), rel=1e-12, abs=1e-9)
    assert list(map(t_95, degrees)) == pytest.approx(stats.t.ppf(0.975, degrees), abs=1e-3)
    assert [normal_tail(z) for z in range(-8, 9)] == pytest.approx(stats.norm.sf(range(-8, 9)))


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_ranking_agrees_with_scipy(positives, negatives):
    test = stats.mannwhitneyu(positives, negatives, alternative="greater", method="asymptotic")
    found = ranking(positives + negatives, np.arange(len(positives + negatives)) < len(positives))
    assert found == pytest.approx((test.statistic / len(positives) / len(negatives), np.nan_to_num(test.pvalue, nan=1)))


@given(st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=8))
def test_steps_are_paired_with_as_many_visits_as_can_be(fits):
    paired = _pairing(fits, range(6), lambda row, at: row[at]).items()
    assert all(fits[step][at] for step, at in paired)
    most = (sparse.csgraph.maximum_bipartite_matching(sparse.csr_array(fits)) >= 0).sum()
    assert len({at for _, at in paired}) == len(paired) == most
