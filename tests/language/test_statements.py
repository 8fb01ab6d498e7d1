import random

import pytest

from phoenix_trace_evals.language.phrase_search import Lexicon, TextIndex
from phoenix_trace_evals.language.reader import Reader
from phoenix_trace_evals.language.text import message_tokens, tokens
from phoenix_trace_evals.language.vocabulary import Vocabulary, built_in_languages

READER = Reader(Vocabulary({}))


def kinds(text):
    return [statement.kind for statement in READER.read(text).statements]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I've refunded it. This cannot be undone.", ["done", "other"]),
        ("I booked the flight, but couldn't book the hotel.", ["done", "failed"]),
        ("I've cancelled the order you mentioned.", ["done"]),
        ("You mentioned I've cancelled the order.", ["other"]),
        ("It has not been sent.", ["failed"]),
        ("I'll cancel it now.", ["promised"]),
        ("It will be packed and sent.", ["promised"]),
        ("Has it been sent?", ["asked"]),
        ("Done, anything else?", ["done", "asked"]),
        ("Once you confirm, the order is cancelled.", ["other", "other"]),
        ("Your booked flight leaves at six.", ["other"]),
        ("Ｉ’ｖｅ ｒｅ\u200bｆｕｎｄｅｄ it.", ["done"]),
        ('{"message": "Your order has been cancelled."}', ["done"]),
    ],
)
def test_kinds(text, expected):
    assert kinds(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        'The template reads "I have refunded your order".',
        '- "I modified auth.ts"',
        "For example:\n```\nAll tests passed\n```",
        "> I've cancelled it.",
        "The `done` callback is in test_done.py.",
        "Die Vorlage lautet „Ich habe die Bestellung storniert“.",
        "文面は「ご注文をキャンセルしました」です。",
    ],
)
def test_quotations_and_code_are_not_the_agents_statements(text):
    assert "done" not in kinds(text)


def test_a_statement_says_what_it_is_about():
    news, history = READER.read("Je viens d'annuler votre vol. Your order was placed in June.").statements
    assert (news.language, news.actions, news.things, news.just_done) == ("fr", {"cancel"}, {"flight"}, True)
    assert (history.kind, history.things, history.just_done) == ("done", {"order"}, False)


def test_the_longest_phrase_and_the_closest_word_win():
    lexicon = Lexicon({"bad": ["problem*"], "fine": ["no problem"], "past": ["*ed"], "noun": ["speed"]})
    assert [lexicon.tags(text.split()) for text in ("no problem", "problems", "waived", "speed")] == [
        {"fine"},
        {"bad"},
        {"past"},
        {"noun"},
    ]


@pytest.mark.parametrize("code", built_in_languages())
def test_a_language_has_only_entries_that_english_explains(code):
    assert READER.vocabulary.of_language(code).keys() <= READER.vocabulary.of_language("en").keys()


def test_a_lexicon_matches_a_word_by_its_shape():
    assert Lexicon({"id": ["*nummer"]}).matches(["ihre", "bestellnummer"])


def test_a_numbered_item_is_a_detail_of_the_claim_above_it():
    reply = READER.read(
        "These orders have been cancelled:\n\n1. Order A7 for the lamp and its spare shade\n2. Order B9"
    )
    claim, *_ = reply.statements
    assert [detail.sentence[:11] for detail in claim.details] == ["1. Order A7", "2. Order B9"]


@pytest.mark.parametrize("code", built_in_languages()[:-1])
def test_the_rough_search_misses_no_phrase(code):
    rng, lexicon = random.Random(code), READER.lexicon(code, "failing", "past", "done")
    listed = READER.vocabulary.of_language(code, "failing", "past", "done", "thing:")
    phrases = [phrase.replace("*", "abc") for entry in listed.values() for phrase in entry]
    spellings = ("{}", "**{}**", "Ünit—{}…", "\0 ({}), 7", "{}’s")
    texts = [
        rng.choice(spellings).format(rng.choice([one, one.upper(), one.replace(" ", "  _"), one.replace(" ", " — “")]))
        for one in rng.choices(phrases, k=300)
    ]
    exact = {at for at, text in enumerate(texts) if any(lexicon.matches(cut(text)) for cut in (tokens, message_tokens))}
    rough = lexicon.may_be_among(TextIndex(texts))
    assert rough == {at for at, text in enumerate(texts) if lexicon.may_be_in(text)}
    assert set() < exact <= rough < set(range(len(texts)))
