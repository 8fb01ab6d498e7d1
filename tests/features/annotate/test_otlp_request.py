import json
from pathlib import Path

from phoenix_trace_evals import read
from phoenix_trace_evals.features.annotate.upload import encode


def test_attributes_too_rare_for_a_column_of_their_own_are_sent():
    rows = [
        {"trace_id": "a" * 32, "span_id": f"b{at:015x}", "start_time": 1e9, "end_time": 1e9, f"attributes.key_{at}": at}
        for at in range(1100)
    ]
    Path("spans.json").write_text(json.dumps(rows))
    (spans,) = read("spans.json")
    sent = [[(pair.key, pair.value.int_value) for pair in span.attributes] for span in encode(spans)]
    assert sent == [[(f"key_{at}", at)] for at in range(1100)]
