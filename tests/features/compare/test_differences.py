import random

import pytest

from phoenix_trace_evals.features.compare import differences


@pytest.mark.parametrize("kinds_of_line", [3, 40, 10**9])
@pytest.mark.parametrize("seed", range(5))
def test_a_long_diff_leads_from_one_text_to_the_other_and_stays_small(monkeypatch, kinds_of_line, seed):
    monkeypatch.setattr(differences, "MOST_PAIRS", 60 * 60)
    monkeypatch.setattr(differences, "_WINDOW", 60)
    monkeypatch.setattr(differences, "_LINES_AROUND", 10**6)
    chance = random.Random(seed)
    old = [f"line {chance.randrange(kinds_of_line)}" for _ in range(1000)]
    new = old.copy()
    for at in chance.sample(range(900), 10):
        new[at : at + 2] = ["added"] * 3
    lines = differences.text_diff("\n".join(old), "\n".join(new))
    assert [text for sign, text in lines if sign != "+"] == old
    assert [text for sign, text in lines if sign != "-"] == new
    assert sum(sign != " " for sign, _ in lines) <= 100
