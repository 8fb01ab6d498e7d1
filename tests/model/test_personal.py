import pytest

from phoenix_trace_evals.frame.sampling import in_sample
from phoenix_trace_evals.model.personal import Redactor


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("Write to a.b+c@example.co.uk.", "Write to [email 1]."),
        ("'o'neil@example.org'", "'[email 1]'"),
        (r"Hello\nsomeone@example.org", r"Hello\n[email 1]"),
        ("邮箱是someone@example.cn谢谢", "邮箱是[email 1]谢谢"),
        ("?to=someone%40example.org&x=1", "?to=[email 1]&x=1"),
        ("Card 4111 1111 1111 1111, or 4111111111111111.", "Card [card 1], or [card 1]."),
        ("3782-822463-10005 and 5555555555554444 12/28", "[card 1] and [card 2] 12/28"),
        ("+1 (415) 555-0132 or 415-555-0132 or (415) 555-0133.", "[phone 1] or [phone 1] or [phone 2]."),
        ("+44 20 7946 0958, 020 7946 0958, 07700 900123", "[phone 1], [phone 1], [phone 2]"),
        ("01 99 00 12 34", "[phone 1]"),
        ("请打13800138000。", "请打[phone 1]。"),
        ('{"phone_number": "4155550132"}', '{"phone_number": "[phone 1]"}'),
        ("Call me on 555-0132", "Call me on [phone 1]"),
        ("password: hunter2hunter2", "password: [secret]"),
    ],
)
def test_details_are_hidden(text, hidden):
    assert Redactor().text(text) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "Order A-2031 of 2026-03-01 12:30:05 cost $1,234.56",
        "at 1767225600123 and 1767225600",
        "pandas@2.2.3, @decorator, 10.200.100.1234",
        "550e8400-e29b-41d4-a716-446655440000",
        "0.4111111111111111",
    ],
)
def test_ids_dates_and_amounts_stay(text):
    assert Redactor().text(text) == text


def test_json_keeps_its_shape_and_a_field_name_counts():
    given = {"mobile": 4155550132, "api_key": "abc", "max_tokens": 5, "a@example.org": [4111111111111111, None, "E-77"]}
    hidden = {"mobile": "[phone 1]", "api_key": "[secret]", "max_tokens": 5}
    assert Redactor([r"E-\d+"]).value(given) == hidden | {"[email 1]": ["[card 1]", None, "[private 1]"]}


def test_the_sample_is_uniform_and_nested_even_for_counted_ids():
    ids = [f"{number:032x}" for number in range(10_000)]
    tenth, half = ({one for one in ids if in_sample(one, share)} for share in (0.1, 0.5))
    assert 900 < len(tenth) < 1100
    assert tenth < half
    assert all(in_sample(one, 1) and not in_sample(one, 0) for one in ids)
