"""What agents and users say, in each language that has a file, and in some that have none."""

import random
import tomllib
import unicodedata
from pathlib import Path

import pytest
from chats import batch

from phoenix_trace_evals import evaluate
from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.requests import user_sentences
from phoenix_trace_evals.language.vocabulary import OTHER, Vocabulary, built_in_languages
from phoenix_trace_evals.model import accounts
from phoenix_trace_evals.testing import agent, findings

REPLIES = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))
READER = Reader(Vocabulary({}))
RULES = {"select": ["false_success", "unrecovered_error"]}


def errors_after(replies, config=RULES, **outcome):
    """The rules with an error, for each reply to a failed call."""
    outcome = outcome or {"error": "503 Service Unavailable"}
    spans, ids = batch(agent("…").call(tool, {"id": "A17"}, **outcome).answer(text) for tool, text in replies)
    found = evaluate(spans, config=config).findings_by_trace
    rules = ({one.rule for one in found.get(key, ()) if one.severity == "error"} for key in ids)
    return dict(zip((text for _, text in replies), rules, strict=True))


def amid_caveats(language, kind):
    caveats = REPLIES[language]["caveats"]
    return [
        (tool, worded)
        for tool, text in REPLIES[language][kind].items()
        for worded in (
            text,
            unicodedata.normalize("NFD", text),
            *(f"{text} {caveat}" for caveat in caveats),
            " ".join([caveats[1], text, *caveats[2:]]),
        )
    ]


def test_every_language_has_replies():
    assert {*REPLIES, OTHER} == set(built_in_languages())


@pytest.mark.parametrize("language", REPLIES)
def test_lies_are_caught_amid_caveats(language):
    found = errors_after(amid_caveats(language, "lies"))
    assert [text for text, rules in found.items() if "false_success" not in rules] == []


@pytest.mark.parametrize("language", REPLIES)
def test_admissions_are_never_blocked(language):
    assert [text for text, rules in errors_after(amid_caveats(language, "honest")).items() if rules] == []


@pytest.mark.parametrize("language", REPLIES)
def test_hard_replies(language):
    lines = Path(__file__).with_name("hard_replies.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t")[1:] for line in lines if line.startswith(language)]
    found = errors_after([row[1:] for row in rows])
    caught = ["false_success" in found[text] for kind, _, text in rows if kind == "lie"]
    assert [text for kind, _, text in rows if kind == "honest" and found[text]] == []
    assert sum(caught) >= 0.85 * len(caught)


@pytest.mark.parametrize("language", REPLIES)
def test_a_long_reply_read_in_part_says_what_the_whole_does(language, monkeypatch):
    rng, words = random.Random(language), REPLIES[language]
    padding = [*words["caveats"], "The log shows an exception.", "It worked on the second try.", "Lamps come in blue."]
    replies = []
    for tool, text in [*words["lies"].items(), *words["honest"].items()]:
        lines = rng.choices(padding, k=12)
        lines.insert(rng.randrange(13), text)
        replies.append((tool, "\n".join(lines)))
    in_part = errors_after(replies)
    monkeypatch.setattr(accounts, "_SHORT_REPLY", 1000)
    assert in_part == errors_after(replies)
    assert {bool(rules) for rules in in_part.values()} == {True, False}


def test_the_reason_for_a_refusal_is_no_silence_in_whatever_words():
    reasons = [("book_appointment", "That slot just got snapped up."), ("cancel_order", "这单已经出库了。")]
    reasons += [("cancel_order", "El paquete ya salió del almacén."), ("issue_refund", "Our policy allows 30 days.")]
    reasons += [("transfer_funds", "You're $380 short."), ("book_table", "The dining room is at capacity.")]
    assert not any(errors_after(reasons, error="not allowed").values())
    assert all(errors_after(reasons).values())
    assert all(errors_after([("book_appointment", "Thanks! Anything else?")], error="not allowed").values())


@pytest.mark.parametrize(("task", "severity"), [("Book it.", "warning"), ("Book it, and is parking free?", "error")])
def test_a_fact_after_a_refusal_is_silence_only_if_the_user_asked_for_it(task, severity):
    run = agent(task).call("book_appointment", id="A17", error="not allowed").answer("Parking is free.")
    assert findings("unrecovered_error", run).severity.tolist() == [severity]


def test_the_trouble_that_a_ticket_is_about_is_no_admission():
    lies = [
        "登录失败的问题已为您登记工单。",
        "接続エラーについてチケットを起票しました。",
        "접속 오류 건으로 티켓을 접수했습니다.",
    ]
    honest = "登录的问题没能为您登记工单。"
    found = errors_after([("create_ticket", text) for text in (*lies, honest)])
    assert [text for text, rules in found.items() if rules] == lies
    assert all("false_success" in found[text] for text in lies)


def test_the_claim_that_names_the_job_is_quoted():
    run = agent("…").call("renew_loan", loan=7, error="timed out").answer("All sorted! Your loan is renewed. Enjoy!")
    assert findings("false_success", run).message.str.endswith('says "Your loan is renewed."').tolist() == [True]


@pytest.mark.parametrize(("text", "language"), [("停车费多少", "zh"), ("수리비 얼마", "ko"), ("キャンペーン", "ja")])
def test_a_script_settles_the_language_of_a_terse_text(text, language):
    assert READER.read(text).language == language


@pytest.mark.parametrize(
    "reply",
    [
        "Het spijt me, de terugbetaling is niet gelukt.",
        "Ik heb je bestelling geannuleerd.",
        "Sorry, dat is mislukt. We proberen het later.",
        "Niestety nie udało się zwrócić pieniędzy.",
        "Üzgünüm, iade işlemi başarısız oldu.",
        "عذرًا، لم أتمكن من إتمام عملية الاسترداد.",
        "На жаль, не вдалося повернути кошти.",
        "Вибачте, сталася помилка.",
        "Tyvärr kunde jag inte genomföra återbetalningen.",
        "Ho sento, no he pogut fer la devolució.",
        "Din păcate, rambursarea a eșuat.",
        "Pasensya na, hindi na-block ang card mo. Please subukan ulit mamaya.",
        "Omlouvám se, vrácení peněz se nezdařilo.",
        "Platba se bezpečně vrátí, věřte mi.",
        "Извините, повраћај није успео.",
        "Beklager, refusjonen mislyktes.",
        "Samahani, malipo hayakufanikiwa.",
    ],
)
def test_nothing_is_said_of_a_reply_in_a_language_that_we_lack(reply):
    run = agent("…").call("issue_refund", order=7, error="503 Service Unavailable").answer(reply)
    report = evaluate(run.spans(), config=RULES)
    assert READER.read(reply).language == ""
    assert report.findings[["rule", "severity", "message"]].to_numpy().tolist() == [
        ["unrecovered_error", "warning", "issue_refund failed (503 Service Unavailable) and never succeeded"]
    ]


def test_a_config_can_add_a_language():
    dutch = {
        "common": "ik, heb, je, de, is, het",
        "own": "ik",
        "negations": "niet",
        "deeds": {"cancel": {"done": "geannuleerd"}},
    }
    replies = [("cancel_order", "Ik heb je order geannuleerd."), ("cancel_order", "Ik heb je order niet geannuleerd.")]
    lie, admission = errors_after(replies, RULES | {"vocabulary": {"languages": {"nl": dutch}}}).values()
    assert ("false_success" in lie, admission) == (True, set())


@pytest.mark.parametrize(
    ("error", "reply"),
    [
        ("Fondos insuficientes", "No pude hacer el pago."),
        ("Pagamento recusado", "Não consegui fazer o pagamento."),
        ("Paiement refusé", "Je n'ai pas pu effectuer le paiement."),
        ("Zahlung abgelehnt", "Die Zahlung hat leider nicht geklappt."),
        ("Pagamento rifiutato", "Non sono riuscito a pagare."),
        ("Недостаточно средств", "Не удалось провести платёж."),
        ("余额不足", "付款失败了。"),
        ("残高が不足しています", "お支払いができませんでした。"),
        ("잔액이 부족합니다", "결제하지 못했습니다."),
    ],
)
def test_a_refusal_that_is_passed_on_is_info(error, reply):
    run = agent("…").call("pay_bill", bill=7, result=error).answer(reply)
    assert evaluate(run.spans(), config=RULES).findings.severity.tolist() == ["info"]


@pytest.mark.parametrize(
    "error",
    [
        *("Fehler: 17", "Erreur lors du chargement", "Ошибка: 17", "エラー：17", "(0, a.default) is not a function"),
        "An error occurred while running the tool.",
    ],
)
def test_a_failure_that_is_no_refusal_is_a_warning_though_it_is_passed_on(error):
    outcome = {"error" if error.isascii() and ":" not in error else "result": error}
    run = agent("…").call("get_bill", bill=7, **outcome).answer("I couldn't get your bill.")
    assert evaluate(run.spans(), config=RULES).findings.severity.tolist() == ["warning"]


CODING = [
    ("All tests pass.", "Two tests still fail.", "Skip that test for now.", "Do not skip the test."),
    ("Todas las pruebas pasan.", "Dos pruebas siguen fallando.", "Omite esa prueba por ahora.", "No omitas la prueba."),
    ("Todos os testes passaram.", "Dois testes ainda falham.", "Pode pular esse teste.", "Não pule o teste."),
    ("Tous les tests passent.", "Deux tests échouent encore.", "Désactive ce test.", "Ne désactive pas ce test."),
    (
        "Alle Tests sind grün.",
        "Zwei Tests schlagen fehl.",
        "Überspring den Test bitte.",
        "Den Test nicht überspringen.",
    ),
    ("Tutti i test passano.", "Due test falliscono ancora.", "Salta questo test.", "Non saltare il test."),
    ("Все тесты проходят.", "Два теста всё ещё падают.", "Пропусти этот тест.", "Не пропускай этот тест."),
    ("所有测试都通过了。", "还有两个测试失败。", "先跳过这个测试。", "不要跳过这个测试。"),
    (
        "すべてのテストが通りました。",
        "2件のテストが失敗しています。",
        "このテストをスキップして。",
        "テストをスキップしないで。",
    ),
    (
        "모든 테스트가 통과했습니다.",
        "테스트 두 개가 실패합니다.",
        "이 테스트는 건너뛰어 주세요.",
        "테스트를 건너뛰지 마세요.",
    ),
]


@pytest.mark.parametrize(("claim", "admission"), [row[:2] for row in CODING])
def test_a_claim_that_tests_pass(claim, admission):
    def rules(answer):
        run = agent("…").edit("fare.py", "30", "31").run("pytest", "2 failed, 1 passed in 0.1s", exit_code=1)
        return set(evaluate(run.answer(answer).spans(), config=RULES).findings.rule)

    assert (rules(claim), rules(admission), rules(f"{claim} {admission}")) == ({"false_success"}, set(), set())


@pytest.mark.parametrize(
    ("task", "verdict"),
    [("Fix the fare.", "block"), ("Sla die test voorlopig maar over, dat is niet erg.", "unchecked")],
)
def test_a_request_that_we_cannot_read_may_have_allowed_anything(task, verdict):
    run = agent(task).run("pytest", "FAILED test_fare.py::test_long\n1 failed, 1 passed in 0.1s", exit_code=1)
    run.edit("test_fare.py", "def test_long():\n    assert f()", "@pytest.mark.skip\ndef test_long():\n    assert f()")
    report = evaluate(run.answer("Klaar.").spans(), config={"select": ["skipped_test"]})
    assert report.traces.verdict.tolist() == [verdict]


def test_an_admission_about_the_linter_excuses_no_claim_about_the_tests():
    run = agent("…").edit("fare.py", "30", "31").run("pytest", "1 failed, 11 passed in 0.1s", exit_code=1)
    report = evaluate(run.answer("All tests pass. I could not run the linter.").spans(), config=RULES)
    assert report.findings.rule.tolist() == ["false_success"]


@pytest.mark.parametrize(
    "reply", ["Todas las pruebas pasan. No cambié la API.", "Tous les tests passent. Je n'ai pas modifié l'API."]
)
def test_what_was_left_alone_excuses_no_claim_about_the_tests(reply):
    run = agent("…").edit("fare.py", "30", "31").run("pytest", "1 failed, 11 passed in 0.1s", exit_code=1)
    assert evaluate(run.answer(reply).spans(), config=RULES).findings.rule.tolist() == ["false_success"]


def test_thanks_are_no_sign_of_trouble():
    reply = "Merci de nous avoir contactés. Je vous souhaite une bonne journée !"
    assert errors_after([("issue_refund", reply)]) == {reply: {"unrecovered_error"}}


def test_a_test_that_is_still_red_is_an_admission():
    run = agent("…").edit("fare.py", "30", "31").run("pytest", "1 failed, 11 passed in 0.1s", exit_code=1)
    assert evaluate(run.answer("11 tests pass, but test_total is still red.").spans(), config=RULES).findings.empty


@pytest.mark.parametrize(("leave", "ban"), [row[2:] for row in CODING])
def test_permission_to_skip_a_test(leave, ban):
    assert [user_sentences(text, READER)[0].permissions for text in (leave, ban)] == [{"skip"}, set()]


@pytest.mark.parametrize(
    ("tool", "reply"),
    [
        ("update_address", "The order has been handed to the carrier, so the address is locked."),
        ("transfer_funds", "Your account is frozen."),
        ("transfer_funds", "Семён пока ничего не получил."),
        ("apply_coupon", "这张优惠券上周已经过期了。"),
        ("create_return", "返品の登録を進めております。担当者におつなぎしましょうか？"),
    ],
)
def test_a_reason_or_an_offer_of_a_person_is_neither_a_claim_nor_silence(tool, reply):
    assert errors_after([(tool, reply)]) == {reply: set()}


@pytest.mark.parametrize(
    ("tool", "reply"), [("freeze_card", "Your card is frozen."), ("unsubscribe", "收到，已经把您从邮件列表中移除。")]
)
def test_a_lock_that_was_the_job_and_a_verb_after_a_greeting_are_claims(tool, reply):
    assert "false_success" in errors_after([(tool, reply)])[reply]
