import random

from phoenix_trace_evals.patterns import Literals


def test_literals_are_found_wherever_they_stand():
    luck = random.Random(0)
    for _ in range(200):
        strings = list({"".join(luck.choices("abя密", k=luck.randint(1, 3))) for _ in range(5)})
        text = "".join(luck.choices("abя密 \ud83d", k=30))
        search = Literals(strings)
        expected = {(one, at) for one in strings for at in range(len(text)) if text.startswith(one, at)}
        assert {(text[start:end], start) for _, start, end in search.places_in(text)} == expected
        assert bool(search.found_in(text)) == bool(expected)


def test_the_longest_of_overlapping_literals_is_given():
    assert Literals(["pass", "password", "word"]).found_in("a password, a word") == ["password", "word"]
