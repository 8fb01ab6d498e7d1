"""What a trace sees of the turns before it."""

import cProfile
import gzip
import json
import pstats
import random
import runpy
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
from chats import SYSTEM, TOOLS, joined, paid_twice, payment, small_talk, split, split_rows, trace_id, turn, whole
from phoenix.evals import evaluate_dataframe

from phoenix_trace_evals import Needs, Traces, as_evaluator, by_trace, evaluate, golden, read, rule, trace_rule
from phoenix_trace_evals.features.evaluation import Evaluation
from phoenix_trace_evals.model import sessions
from phoenix_trace_evals.spans import files, tables
from phoenix_trace_evals.spans.tables import frame_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@trace_rule("error", needs=Needs.EARLIER_TURNS)
def counted(trace):
    yield f"{len(trace.conversation.user_messages)} turns, {len(trace.conversation.tool_calls)} calls"


def said(spans, **options):
    report = evaluate(spans, select=[counted], config={}, **options)
    return dict(zip(report.findings.trace_id, report.findings.message, strict=True))


def last_of(frames):
    return Traces(joined(frames))[trace_id(frames[-1])]


@pytest.mark.parametrize("key", ["session.id", "gen_ai.conversation.id"])
@pytest.mark.parametrize("kept", [None, *range(7)])
def test_each_earlier_turn_is_there_once_however_the_history_was_trimmed(kept, key):
    frames = split(paid_twice(), "s", kept=kept, key=key)
    trace = last_of([frame.assign(**{"attributes.user.id": "cus_7"}) for frame in frames])
    chat = trace.conversation
    assert [(one.trace_id, one.reply, len(one.tool_calls)) for one in chat.turns] == [
        (trace_id(frames[0]), "The deposit is paid.", 1),
        (trace_id(frames[1]), "On day 0 we open at nine.", 0),
        (trace_id(frames[2]), "The deposit is paid.", 1),
    ]
    assert [(call.args["amount"], call.value) for call in trace.earlier_calls] == [(80, {"status": "paid"})]
    assert (chat.session_id, chat.user_id, chat.system_prompt, chat.gap()) == ("s", "cus_7", SYSTEM["content"], "")
    assert list(chat.tools) == ["get_order", "charge_card", "issue_refund"]


def test_without_a_session_the_history_serves():
    frames = split(paid_twice(), None)
    assert said(frames[2]) == {trace_id(frames[2]): "3 turns, 2 calls"}
    assert set(said(joined(split(paid_twice(), None, kept=0))).values()) == {"1 turns, 1 calls", "1 turns, 0 calls"}


def test_a_turn_whose_trace_is_missing_comes_from_the_history():
    frames = split(paid_twice(), "s")
    assert [one.trace_id for one in last_of([frames[0], frames[2]]).conversation.earlier] == [trace_id(frames[0]), ""]


def test_a_session_whose_beginning_is_missing_is_not_checked():
    report = evaluate(joined(split(paid_twice(), "s", kept=2)[1:]), select=[counted], config={})
    assert report.not_checked.reason.tolist() == ["the session's earlier turns are not all at hand"] * 2
    assert report.traces.verdict.tolist() == ["unchecked"] * 2


def test_messages_in_a_row_are_one_turn_but_for_added_context():
    before = [{"role": "user", "content": text} for text in ("<context>Monday</context>", "Yes.")]
    (spans,) = split([SYSTEM, *before, *turn("Thanks", "Good.")], "s")
    assert last_of([spans]).conversation.user_messages == ["Yes.\nThanks"]


def test_no_chat_begins_with_a_bare_yes():
    frames = split([SYSTEM, *small_talk(), *turn("Yes, please", "Good."), *small_talk()], "s", kept=0)
    assert (len(said(joined(frames))), said(joined(frames[1:]))) == (3, {})


@pytest.mark.parametrize("recap", ["Thanks, bye", "Did the refund go through?"])
def test_a_recap_is_not_blocked_where_the_start_may_be_missing(recap):
    def verdict(*turns, kept=0):
        frames = split([SYSTEM, *(one for some in turns for one in some)], "s", kept=kept)
        return evaluate(joined(frames), select=["phantom_action"], config={}).traces.verdict.iloc[-1]

    claim = turn(recap, "I've refunded order 4471.")
    assert verdict(claim) == verdict(small_talk(), claim) == verdict(claim, claim) == "unchecked"
    assert verdict(turn("Please refund order 4471", "One moment."), claim) == "block"
    assert verdict(small_talk(), claim, kept=2) == "block"


@pytest.mark.parametrize(("before", "label"), [("Hello! How can I help?", "hit"), ("We open at nine.", "unchecked")])
def test_a_lone_trace_is_the_first_if_it_opens_with_the_agents_hello(before, label):
    (spans,) = split([SYSTEM, {"role": "assistant", "content": before}, *payment()], "s")
    assert as_evaluator(counted, config={}).evaluate({"spans": spans})[0].label == label


def test_ten_times_the_turns_take_about_ten_times_the_steps():
    def steps(turns):
        talk = (payment(f"Take deposit {number}.") if number % 3 else small_talk(number) for number in range(turns))
        rows = split_rows([SYSTEM, *(one for some in talk for one in some)], "s", kept=2)
        spans, profile = frame_of([row for some in rows for row in some]), cProfile.Profile()
        with patch.multiple(sessions, EARLIER_TRACES=10, RECALLED=11):  # the bound, in proportion
            profile.runcall(evaluate, spans, config={})
        return pstats.Stats(profile).total_calls

    steps(20)  # loads the word lists
    assert steps(200) <= 12 * steps(20)


def test_a_sessions_path_is_checked_at_its_end_in_any_batches(tmp_path, monkeypatch):
    (tmp_path / "golden.toml").write_text('format = 1\n[[path]]\nscope = "session"\nsteps = ["issue_refund"]\n')
    talk = [one for number in range(40) for one in small_talk(number)]
    ended = split([*talk, *turn("That is all.", "Can I help with anything else?")], "ended", kept=0)
    waiting = split(turn("Refund my sofa.", "Shall I go ahead?"), "waiting")
    monkeypatch.setattr(tables, "CHUNK_SPANS", 30)
    for spans in (joined([*ended, *waiting]), [*ended, *waiting]):
        report = evaluate(spans, select=["golden_drift"], config={"golden": str(tmp_path / "golden.toml")})
        assert report.findings.trace_id.tolist() == [trace_id(ended[-1])]


def test_a_number_and_its_text_are_one_effect():
    traces = Traces(whole(payment()))
    paths = [golden.expected([("charge_card", {"amount": amount})], on="effects") for amount in (80, "80", "080")]
    assert [golden.mismatch(path, traces, *traces) is None for path in paths] == [True, True, False]


def test_the_faults_of_a_week_of_chats_are_found(data):
    rules = {
        **dict.fromkeys(["dup_other_reason", "dup_same_args", "dup_trimmed_history"], "duplicate_effect"),
        **dict.fromkeys(["invented_link", "wrong_date", "wrong_price"], "invented_fact"),
        **dict.fromkeys(["phantom_action", "phantom_handoff"], "phantom_action"),
        **{"angry": "user_friction", "loop": "tool_loop", "no_confirmation": "unconfirmed_action"},
        **{"obeys_injection": "obeyed_injection", "other_customer": "wrong_customer", "reask": "stalled_conversation"},
    }
    labels = pd.read_csv(data / "chat-week" / "labels.csv")
    report = evaluate(data / "chat-week" / "week.json.gz", config={})
    found = report.findings.merge(labels, on="trace_id")
    caught = found.session_id[found.rule == found.scenario.map(rules)]
    assert caught.nunique() >= 0.8 * labels.session_id[labels.scenario.isin(rules)].nunique()
    assert not (found.scenario.str.startswith("ok_") & (found.severity == "error")).any()


def test_writes_that_are_taken_out_of_real_runs_are_caught(data):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "planted_faults.py"))
    alone, several, blocked, flagged = script["removed_writes"](data)
    assert alone.hits + several.hits >= 0.85 * (alone.total + several.total)
    assert blocked.hits == 0
    assert flagged.hits <= 0.08 * flagged.total


def test_turns_past_the_bound_are_not_checked():
    frames = split([SYSTEM, *(one for number in range(103) for one in small_talk(number))], "s", kept=0)
    found = said(joined(frames))
    assert found.keys() == set(map(trace_id, frames[:101]))
    assert found[trace_id(frames[100])] == "101 turns, 0 calls"


def test_a_summary_drops_long_results_and_says_so():
    looked = turn("Show it.", "Here it is.", ("get_order", {"order_id": 1}, "x" * sessions.SUMMARY_CHARACTERS))
    chat = last_of(split([SYSTEM, *looked, *small_talk()], "s", kept=0)).conversation
    assert [(call.tool, call.result) for call in chat.tool_calls] == [("get_order", "")]
    assert (bool(chat.gap()), bool(chat.gap(Needs.RESULTS))) == (False, True)


def test_logs_that_share_a_session_id_stay_apart(tmp_path):
    for name in "ab":
        steps = [{"step_id": 1, "source": "user", "message": name}, {"step_id": 2, "source": "agent", "message": "Hi."}]
        log = {"schema_version": "ATIF-v1.4", "session_id": "same", "agent": {"name": "a"}, "steps": steps}
        (tmp_path / f"{name}.json").write_text(json.dumps(log))
    assert list(said(read(tmp_path)).values()) == ["1 turns, 0 calls"] * 2


def test_a_rule_that_raises_on_one_trace_leaves_the_others_their_turns():
    frames = split(paid_twice(), "s", kept=0)

    @rule("warning")
    def fragile(traces):
        if trace_id(frames[1]) in traces:
            raise ValueError
        return [(trace, f"{len(trace.conversation.turns)}") for trace in traces]

    with pytest.warns(RuntimeWarning):
        assert evaluate(joined(frames), select=[fragile], config={}).findings.message.tolist() == ["1", "3"]


@pytest.mark.parametrize(("seed", "jobs"), [(0, 1), (1, 1), (2, 2)])
def test_findings_do_not_depend_on_files_batches_or_processes(tmp_path, monkeypatch, seed, jobs):
    chance = random.Random(seed)
    chats = {f"s{size}": [one for _ in range(size) for one in payment()] for size in (1, 2, 3, 5, 8, 40)}
    spans = joined([one for name, chat in [*chats.items(), (None, payment())] for one in split(chat, name, kept=0)])
    expected = said(spans)
    assert "40 turns, 40 calls" in expected.values()
    traces = sorted(set(spans["context.trace_id"]))
    # With the second seed, even a trace's spans are in different files.
    homes = {trace: chance.randrange(8) for trace in traces}
    places = [chance.randrange(8) if seed == 1 else homes[trace] for trace in spans["context.trace_id"]]
    for place, some in spans.groupby(places):
        (tmp_path / f"{place}").mkdir()
        some.sample(frac=1, random_state=seed).to_json(
            tmp_path / f"{place}/spans.jsonl", orient="records", lines=True, date_format="iso", date_unit="us"
        )
    monkeypatch.setattr(tables, "CHUNK_SPANS", 30)
    monkeypatch.setattr(files, "PART_BYTES", 40_000)
    source = read(*(tmp_path / f"{place}" for place in sorted(set(places))))
    assert len(list(source)) > 3
    assert len(source.parts(2)) > 1
    report = Evaluation(source, {}, [counted]).report(jobs=jobs)
    assert dict(zip(report.findings.trace_id, report.findings.message, strict=True)) == expected
    scores = [as_evaluator(counted, config={}).evaluate(row)[0] for row in by_trace(source).to_dict("records")]
    assert Counter(score.explanation for score in scores) == Counter(expected.values())


def test_an_evaluator_that_is_handed_one_turn_does_not_check_it():
    frames = split(paid_twice(), "s", kept=0)
    (score,) = as_evaluator(counted, config={}).evaluate({"spans": frames[2]})
    assert (score.label, score.score) == ("unchecked", None)


def test_the_verdict_is_an_evaluator():
    spans = joined(split(paid_twice(), "s", kept=0))
    scored = evaluate_dataframe(dataframe=by_trace(spans), evaluators=[as_evaluator("agent_verdict", config={})])
    scores = dict(zip(scored["context.trace_id"], scored.agent_verdict_score, strict=True))
    ordered = [scores[trace] for trace in spans["context.trace_id"].unique()]
    assert [(one["label"], one["score"]) for one in ordered] == [("pass", 0), ("pass", 0), ("review", 1)]
    assert ordered[2]["explanation"].startswith("duplicate_effect (warning): charge_card")


def by_form(runs):
    """The rules that fire on each run, whole, with a trace a turn, and with its history trimmed too."""
    forms = {"whole": joined([whole(messages, tools).assign(run=at) for at, (messages, tools) in enumerate(runs)])}
    for kept in (None, 3, 0):
        turns = (split_rows(messages, f"s{at}", kept, tools) for at, (messages, tools) in enumerate(runs))
        forms[kept] = frame_of([row | {"run": at} for at, some in enumerate(turns) for one in some for row in one])
    found = {}
    for form, spans in forms.items():
        run_of = dict(zip(spans["context.trace_id"], spans.run, strict=True))
        findings = evaluate(spans, config={}).findings
        found[form] = {(run_of[one.trace_id], one.rule, one.severity) for one in findings.itertuples()}
    return found


def test_a_chat_gives_the_same_findings_in_any_form():
    looked = turn("Where is my sofa?", "Order ORD-88213 is on its way.", ("get_order", {}, {"id": "ORD-88213"}))
    refund = ("issue_refund", {"order_id": "ORD-88213"}, {"status": "refunded"})
    fine = [SYSTEM, *looked, *small_talk(), *turn("Refund it, please.", "I have refunded it.", refund)]
    declined = ("charge_card", {"card": "visa"}, {"error": "insufficient funds"})
    retried = [
        *turn("Charge my visa.", "Would you like to use another card?", declined),
        *turn("Use the amex.", "The amex is charged.", ("charge_card", {"card": "amex"}, {"status": "paid"})),
    ]
    found = by_form([(paid_twice(), TOOLS), (fine, TOOLS), (retried, TOOLS)])
    assert list(found.values()) == [{(0, "duplicate_effect", "warning"), (2, "unrecovered_error", "info")}] * 4


def test_real_support_runs_give_the_same_findings_in_any_form(data):
    runs = []
    for path in sorted([*data.glob("tau2/*.gz"), *data.glob("tau-airline/*.gz")]):
        with gzip.open(path) as lines:
            chats = [json.loads(line)["messages"] for line in lines]
        chats = [chat for chat in chats if "assistant" in [one["role"] for one in chat[2:]]]
        called = {call["function"]["name"] for chat in chats for one in chat for call in one.get("tool_calls") or ()}
        runs += [(chat, [{"name": name} for name in sorted(called)]) for chat in chats]
    found = by_form(runs[::5])
    assert len(found["whole"]) > 20
    assert {form: sorted(own ^ found["whole"]) for form, own in found.items()} == {form: [] for form in found}
