"""Whatever text a document holds, it stays text."""

import re
from html.parser import HTMLParser

from hypothesis import given, settings
from hypothesis import strategies as st

from phoenix_trace_evals.output.as_html import html_page, notebook_cell
from phoenix_trace_evals.output.as_markdown import markdown_lines
from phoenix_trace_evals.output.as_terminal import terminal_lines
from phoenix_trace_evals.output.document import (
    Bar,
    Bars,
    Chart,
    CodeBlock,
    Diff,
    DiffLine,
    Document,
    Link,
    ListItem,
    Point,
    Section,
    SideBySide,
    Styled,
    Table,
    Tone,
    code,
    dim,
)

NAN = float("nan")
FRAGMENTS = [
    "<img src=x>",
    '" onclick="x',
    "\x1b[2J",
    "\n",
    "```",
    "`",
    "|",
    "[a](b)",
    "# ",
    "*",
    " ",
    "\ud800",
    "a" * 40,
]
MARKUP = st.lists(st.sampled_from(FRAGMENTS), max_size=5).map(lambda parts: f"a{''.join(parts)}z")


def everywhere(text):
    line = (text, Styled(text, hint=text, link=f"http://127.0.0.1/{text}"), code(text), Link("#top", text))
    pictures = (Bars([Bar(0, 1, Tone.BAD, text)]), Chart(text, [Point(1, label=text, hint=text)], [(0, text)]))
    blocks = [
        ListItem(line, [line, pictures]),
        Section(text, [Table([text, "b"], [[line, text]]), Section(text, [text], folded=True)]),
        SideBySide(text, [text], [CodeBlock(text)], [Diff([DiffLine("+", text), DiffLine(" ", text)])], anchor=text),
    ]
    return Document(text, blocks, [text], [text], [text])


def markup_of(html):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, [name for name, _ in attributes]))
    parser.feed(html)
    return [one for one in found if one[0] not in ("wbr", "table", "code")]


@given(MARKUP)
@settings(derandomize=True, max_examples=60, deadline=None)
def test_text_makes_no_markup_in_any_medium(text):
    from markdown_it import MarkdownIt

    def from_markdown(document):
        return MarkdownIt().enable("table").render("\n".join(markdown_lines(document)))

    for draw in (html_page, notebook_cell, from_markdown):
        assert markup_of(draw(everywhere(text)).encode().decode()) == markup_of(draw(everywhere("word")))
    assert all(re.sub(r"\x1b\[\d+m", "", line).isprintable() for line in terminal_lines(everywhere(text)))


def test_a_link_runs_no_script():
    assert "href" not in notebook_cell(Document(Link("javascript:alert(1)", "Open")))


def test_a_terminal_has_the_source_first_and_the_headline_last():
    points = [Point(0), Point(NAN), Point(NAN, is_unknown=True), Point(0.5), Point(1)]
    table = Table(["name", "calls", "rate"], [["漢字", dim("1,200"), Chart("", points)], ["b", "7", ""]])
    document = Document("2 tools", [table, "One", "Two", ListItem("Trace", [Link("http://x", "Open")])], ["runs.json"])
    assert list(terminal_lines(document, colour=False)) == [
        *("runs.json", ""),
        *("name  calls  rate", "漢字  1,200  ▁·?▅█", "b         7", ""),
        *("One", "Two", "", "Trace", "  http://x", "", "2 tools"),
    ]


def test_a_reworded_line_shows_the_words_that_changed():
    diff = Diff([DiffLine("-", "Always retry a failed refund"), DiffLine("+", "Never retry a failed refund")])
    assert re.findall("<mark>(.*?)</mark>", html_page(Document("", [diff]))) == ["Always", "Never"]
