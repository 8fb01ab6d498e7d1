"""A span export that a spreadsheet has saved."""

import numpy as np
import pandas as pd
import pytest

from phoenix_trace_evals import ConfigError, SourceError, evaluate, read
from phoenix_trace_evals.model.task_outcomes import read_outcomes
from phoenix_trace_evals.spans.times import timestamps
from phoenix_trace_evals.testing import agent

OUTPUT = "attributes.output.value"


def saved(spans, **how):
    spans.to_csv("spans.csv", index=False, **how)
    return read("spans.csv")


def run(task="Cancel it", **call):
    return agent(task).call("cancel_order", **call).answer("It is cancelled.").spans()


@pytest.mark.parametrize(
    ("encoding", "task"),
    [
        ("cp1252", "Annulez la commande, s’il vous plaît : le café coûte 3 €"),
        ("cp1252", "Bitte die Bestellung für Müller stornieren"),
        ("cp1252", "café"),
        ("cp1252", "I’ve paid twice — cancel one"),
        ("cp1251", "Пожалуйста, отмените мой заказ и верните деньги"),
        ("gbk", "请取消我的订单，并把钱退回到我的账户"),
        ("cp932", "注文をキャンセルして、返金してください"),
        ("cp949", "주문을 취소하고 환불해 주세요"),
        ("cp950", "請取消我的訂單，並把錢退回到我的帳戶"),
    ],
)
def test_a_legacy_encoding_is_read_and_named(encoding, task):
    source = saved(run(task), encoding=encoding, sep=";")
    (spans,) = source
    assert spans["attributes.input.value"].iloc[0] == task
    assert "it is not UTF-8, and was read as" in source.notes[0]


def test_damaged_utf8_is_not_taken_for_a_legacy_encoding(tmp_path):
    content = run("取消订单, 好吗, 谢谢").to_csv().encode()
    (tmp_path / "spans.csv").write_bytes(content.replace(b"cancelled", b"cancel\xffed", 1))
    with pytest.raises(SourceError, match="not UTF-8"):
        list(read("spans.csv"))


def test_a_file_that_ends_inside_a_character_is_called_cut(tmp_path):
    content = run("取消订单, 好吗, 谢谢").to_csv().encode()
    (tmp_path / "spans.csv").write_bytes(content[: content.rindex("谢".encode()) + 1])
    with pytest.raises(SourceError, match="cut short"):
        list(read("spans.csv"))


@pytest.mark.parametrize(("tokens", "cost"), [("12.345", "0,0125"), ("12,345", "$0.0125"), ("12 345,0", "1,25E-02")])
def test_numbers_in_any_locale(tokens, cost):
    spans = run().assign(**{"attributes.llm.token_count.total": tokens, "attributes.llm.cost.total": cost})
    spans = spans.drop(columns=["attributes.llm.token_count.prompt", "attributes.llm.token_count.completion"])
    trace = evaluate(saved(spans, sep=";"), config={}, select=["empty_output"]).traces.iloc[0]
    assert (trace.tokens, trace.cost) == (2 * 12345, 2 * 0.0125)


def test_a_cell_that_was_cut_is_not_checked():
    spans = run(result="x" * 40_000 + " Error: it failed")
    spans["attributes.output.value"] = spans["attributes.output.value"].str[:32_767]
    report = evaluate(saved(spans), config={}, select=["unrecovered_error"])
    assert list(report.not_checked.rule) == ["unrecovered_error"]
    assert "a spreadsheet cut at 32,767 characters" in report.notes[0]


@pytest.mark.parametrize(
    "cell",
    [
        np.array([{"message.role": "user"}, {"message.content": "Please cancel my order. " * 5}]),
        [{"message.contents": np.array([{"message_content.text": "Hi"}])}],
        [{"message.content": "long " * 500_000}],
    ],
    ids=["an array", "an inner array", "too long"],
)
def test_a_list_that_cannot_be_parsed_is_not_checked(cell):
    source = saved(run().assign(**dict.fromkeys(["attributes.llm.input_messages", OUTPUT], str(cell))))
    (spans,) = source
    assert set(spans["attributes.llm.input_messages"]) == {"__REDACTED__"}
    assert set(spans[OUTPUT]) == {str(cell)}
    assert "were not checked: 4, from line" in source.notes[0]


def test_a_result_that_only_looks_like_a_blank_is_kept():
    (spans,) = saved(run(result="NaN"))
    assert "NaN" in set(spans[OUTPUT])


def with_times(spans, form):
    return spans.assign(**{name: spans[name].dt.strftime(form) for name in ("start_time", "end_time")})


@pytest.mark.parametrize("form", ["%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d", "%d.%m.%Y %H:%M:00"])
def test_times_that_have_lost_their_seconds(form):
    with pytest.raises(SourceError, match="its times are rounded"):
        list(saved(with_times(run(), form)))


def test_whole_seconds_are_refused_only_where_the_order_is_lost():
    spans = run(seconds=3, error="no such order")
    assert evaluate(saved(with_times(spans, "%Y-%m-%d %H:%M:%S")), config={}).traces.verdict.item() == "block"
    with pytest.raises(SourceError, match="its times are rounded"):
        list(saved(with_times(spans, "%Y-%m-%d %H:%M:07")))
    tools = agent("Look").call("get_order").call("get_invoice").spans().query("span_kind != 'LLM'")
    assert list(saved(with_times(tools, "%Y-%m-%d %H:%M:07")))


@pytest.mark.parametrize("mangled", ["1.23457E+31", "1,23457E+15", "1E+20"])
def test_an_outcomes_id_that_became_a_number(tmp_path, mangled):
    (tmp_path / "outcomes.csv").write_text(f"trace_id;passed\n12e4;1\n{mangled};1\n")
    with pytest.raises(ConfigError, match="a spreadsheet has turned ids into numbers") as refusal:
        read_outcomes(tmp_path / "outcomes.csv")
    assert mangled in str(refusal.value)


@pytest.mark.parametrize("text", ["#note\ntask_id,passed\n# so far, so good\n#17,1\n", "#,task_id,passed\n1,#17,1\n"])
def test_a_number_sign_in_a_table_of_outcomes_need_not_be_a_comment(tmp_path, text):
    (tmp_path / "outcomes.csv").write_text(text)
    assert read_outcomes(tmp_path / "outcomes.csv").known == {"task": {"#17": True}}


@pytest.mark.parametrize("mangled", ["1,23457E+15", "1,234,567,890,123,450", "12345678901234"])
def test_one_id_that_became_a_number(mangled):
    spans = run().reset_index(drop=True)
    spans.loc[2, "context.span_id"] = mangled
    with pytest.raises(SourceError, match="a spreadsheet has turned ids into numbers"):
        list(saved(spans))


@pytest.mark.parametrize(
    "text",
    [
        *("2026/03/21 14:05:09.25", "21/03/2026 14:05:09.25", "3/21/2026 2:05:09.25 PM", "21.03.2026 14:05:09,25"),
        *("21 Mar 2026 14:05:09.25", "March 21, 2026 14:05:09.25", "2026年3月21日 14:05:09.25"),
        *("21-03-2026 15:05:09.25 +01:00", " 2026-03-21 14:05:09,25 UTC", "1774101909250"),
    ],
)
def test_other_spellings_of_a_time(text):
    assert list(timestamps(pd.Series([text, None])).dropna()) == [pd.Timestamp("2026-03-21T14:05:09.25Z")]


def test_one_date_settles_the_order_of_day_and_month():
    assert list(timestamps(pd.Series(["01/02/2026 10:00:00", "13/02/2026 10:00:00"])).dt.month) == [2, 2]
    assert list(timestamps(pd.Series(["01/02/2026 10:00:00", "01/13/2026 10:00:00"])).dt.month) == [1, 1]
    assert list(timestamps(pd.Series(["01.02.2026 10:00:00"])).dt.month) == [2]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["01/02/2026 10:00:00"], "may have the day or the month first"),
        (["13/02/2026 10:00:00", "02/13/2026 10:00:00"], "is not a time that can be read"),
        (["21/03/2026 10:00:00 EST"], "is not a time that can be read"),
        *(([text], "full year and seconds") for text in ("05:09.2", "21/03/26 10:00:00", "10:00:00.2026")),
        *(([text], "full year and seconds") for text in ("46102.586912", "46102,5869", "1.7741E+12")),
    ],
)
def test_a_time_that_is_ambiguous_or_has_lost_a_part(texts, cause):
    with pytest.raises(SourceError, match=cause):
        timestamps(pd.Series(texts))
