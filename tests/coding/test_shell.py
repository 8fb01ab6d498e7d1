"""Reading a command line, a `sed` script and the fixed text of a pattern."""

import random
import re
import shlex

import pytest

from phoenix_trace_evals.coding.search import fixed_texts
from phoenix_trace_evals.coding.sed import sed_operation
from phoenix_trace_evals.coding.shell import commands_in

LINES = {
    "cd a && pytest -q 2>&1 | tail -3  # last": ["cd a", "&& pytest -q", "| tail -3"],
    "CI=1 timeout 60 uv run \\\n  pytest": ["pytest"],
    'F=a.py; rm "$F" ${F}c $G': ["rm a.py a.pyc $G"],
    "if [ -f a ]; then rm a; else touch b; fi": ["rm a", "touch b"],
    "for f in a b; do\n  cat $f\ndone": ["cat $f"],
    "case $1 in a) rm a;; esac": ["rm a"],
    "tidy() { rm a; }; (cd b && ls) || true": ["rm a", "cd b", "&& ls", "|| true"],
    "[[ a > b ]] && echo $((1 << 2))": ["&& echo $((1 << 2))"],
    "OUT=$(pytest -q); echo $(date) done": ["pytest -q", "echo $(date) done"],
    "out=`pytest`; function tidy { rm a; }": ["pytest", "rm a"],
    "F=a.py; F=b.py make; rm $F": ["make", "rm a.py"],
    "bash -lc 'git add . && git push'": ["git add .", "&& git push"],
}


@pytest.mark.parametrize("line", LINES)
def test_a_line_is_flattened(line):
    assert [f"{one.joint} {' '.join(one.words)}".strip() for one in commands_in(line)] == LINES[line]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("cd . && cat <<'EOF' > a.py\n\nx = '\\$' # EOF\nEOF\nls", "\nx = '\\$' # EOF\n"),
        ("cat > a.py <<EOF && ls\n\\$x\nEOF", "$x\n"),
        ("cat <<-END >a.py\n\tx\n\tEND\nls", "x\n"),
        ("cat >a.py <<< x; ls", "x\n"),
    ],
)
def test_a_heredoc_is_its_commands_input(line, text):
    *_, writing, listing = commands_in(line)
    assert (writing.stdin, writing.sink, listing.program) == (text, "a.py", "ls")
    if "ls\n\\" in line and listing.operands:
        pytest.xfail("the grammar also gives a heredoc's first line to the last command, if it begins with a backslash")
    assert listing.words == ["ls"]


def test_a_redirection_is_its_own_commands_whatever_its_last_word():
    assert [one.sink for one in commands_in('echo a > a.js && echo "}" >> b.js; echo done > c')] == [
        "a.js",
        "b.js",
        "c",
    ]


def test_a_commit_message_is_one_word_whatever_it_holds():
    commit, push = commands_in('git commit -m "$(cat <<\'EOF\'\nDon\'t "rm a" :)\nEOF\n)" && git push')
    assert (len(commit.words), push.words) == (4, ["git", "push"])


def test_any_quoted_words_are_read_back():
    rng = random.Random(1)
    for _ in range(300):
        words = ["echo", *("".join(rng.choices("a '\"\\$`;&|<>()#\n", k=rng.randrange(6))) for _ in range(3))]
        assert [command.words for command in commands_in(shlex.join(words))] == [words]


@pytest.mark.parametrize(
    ("script", "after"),
    [
        ("/^b /,/^c/c X", "a.b\nX\nb\n"),
        ("2,3d", "a.b\nb\n"),
        ("3,1d", "a.b\nb c\nb\n"),
        ("3,$d;1a Y", "a.b\nY\nb c\n"),
        ("/c/,+1s/b/&&/", "a.b\nbb c\nc\nb\n"),
        ("s/b$/d/;s/d/e/", "a.e\nb c\nc\ne\n"),
        (r"s/\(.\)\.b/\1/;$i Z", "a\nb c\nc\nZ\nb\n"),
    ],
)
def test_a_sed_script_is_followed(script, after):
    assert sed_operation(script, "basic").rewrite("a.b\nb c\nc\nb\n", 1) == after


def test_every_match_of_a_pattern_holds_one_of_its_fixed_texts():
    rng = random.Random(1)
    parts = [
        "a",
        "ab",
        "b?",
        "a*",
        "b+",
        "a{0,2}",
        "(a|bb)",
        "(?:ab)?",
        "[ab|]",
        r"\.",
        r"\\",
        r"\w",
        ".",
        "|",
        "(?!b)",
    ]
    for _ in range(2000):
        pattern, text = "".join(rng.choices(parts, k=3)), "".join(rng.choices("aab.\\", k=5))
        assert not re.search(pattern, text) or any(fixed in text for fixed in fixed_texts(pattern))
    assert fixed_texts(r"\bdef \w+|(?:a|b)\.skip\(") == ["def ", ".skip("]
