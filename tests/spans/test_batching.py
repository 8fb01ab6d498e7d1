import numpy as np
import pandas as pd
import pytest

from phoenix_trace_evals.spans.batching import Spool, whole_traces


def chunks(count, disorder):
    """Of 100 spans each. A span lies up to `disorder` rows from its place."""
    luck = np.random.default_rng(count)
    spans = np.argsort(np.arange(count * 100) + luck.uniform(0, disorder, count * 100))
    frame = pd.DataFrame({"context.trace_id": [f"t{span // 7}" for span in spans], "span": spans})
    return [frame.iloc[at : at + 100] for at in range(0, len(frame), 100)]


@pytest.mark.parametrize("disorder", [0, 300, 10**9])
@pytest.mark.parametrize("count", [2, 20])
def test_each_span_comes_once_with_its_trace(count, disorder):
    batches = list(whole_traces(chunks(count, disorder)))
    assert sorted(pd.concat(batches).span) == list(range(count * 100))
    assert sum(batch["context.trace_id"].nunique() for batch in batches) == -(-count * 100 // 7)
    assert max(map(len, batches)) < 107


def test_shuffled_spans_are_not_cut_into_a_piece_for_every_batch(monkeypatch):
    pieces, put = [], Spool.put
    monkeypatch.setattr(Spool, "put", lambda spool, packed: pieces.append(1) or put(spool, packed))
    list(whole_traces(chunks(80, 10**9)))
    assert len(pieces) < 80 * 20
