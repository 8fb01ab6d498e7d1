import pandas as pd
import pytest

from phoenix_trace_evals import Traces
from phoenix_trace_evals.testing import agent, findings

CUT = "smile \ud83d"


def with_cells(run, attribute, value):
    spans = run.spans()
    return spans.assign(**{f"attributes.{attribute}": pd.Series([value] * len(spans), spans.index, dtype=object)})


def test_a_document_that_was_cut_inside_an_emoji_is_read():
    spans = with_cells(agent("Hi").retrieve("pets"), "retrieval.documents", [{"document.content": CUT}])
    assert Traces(spans).retrievals.record[0].contents == ('{"document.content":"smile ?"}',)


def test_a_result_that_was_cut_inside_an_emoji_is_read():
    spans = with_cells(agent("Hi").call("book_room"), "output.value", {"error": CUT})
    assert Traces(spans).tool_calls.error.tolist() == ["smile ?"]


@pytest.mark.parametrize(("escaped", "read"), [(r"\ud83d", "?"), (r"\uDE00", "?"), (r"\ud83d\ude00 \ud83d", "😀 ?")])
def test_json_with_half_an_emoji_still_shows_its_failure(escaped, read):
    run = agent("Book it").call("book_room", result=f'{{"ok": false, "error": "full {escaped}"}}').answer("Bye.")
    (message,) = findings("unrecovered_error", run).message
    assert message.startswith(f"book_room failed (full {read})")


def test_a_part_of_a_reply_may_have_any_type():
    parts = [{"message_content.type": ["odd"]}, {"message_content.type": "text", "message_content.text": "Hello"}]
    reply = {"message.role": "assistant", "message.contents": parts}
    spans = with_cells(agent("Hi").answer("Hello"), "llm.output_messages", [reply])
    assert Traces(spans).llm_calls.text[0].endswith("Hello")
