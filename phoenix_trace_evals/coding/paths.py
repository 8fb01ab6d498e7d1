"""What a file's path says about it."""

import posixpath
from functools import lru_cache
from typing import Literal

from ..patterns import regex
from .languages import BY_EXTENSION, OTHER_EXTENSIONS, Language

FileKind = Literal["source", "test", "snapshot", "setup", "other"]

FILE_NAME = regex(
    rf"(?<![\w./-])[\w./-]{{1,200}}\.(?:{'|'.join(BY_EXTENSION)}|c|h|cpp|kt|swift|sh|toml|json|ya?ml|ini|cfg|xml|md|snap)\b"
)
TEST_FILE = regex(
    r"(?:^|/)(?:(?:unit)?test_[^/]{0,200}|tests?\.\w+"
    r"|[^/]{0,200}(?:_tests?|_unittest|\.test|\.spec|_spec|Tests?|Spec|IT)\.\w+|[^/]{1,200}\.(?:t|bats|feature|robot))$"
)
SCRATCH_FILE = regex(r"^/tmp/[^/]+$|(?:^|/)(?:repro|debug|scratch|tmp|temp|check_|verify_|demo|try_)[^/]{0,200}$")
# Code that serves tests or shows things off, where canned answers and empty functions belong.
TEST_DOUBLE = regex(
    r"(?i)(?:^|[/._-])(?:mocks?|fakes?|fixtures?|factories|seeds?|stories|e2e|cypress|benches|test[-_]?(?:util|helper)s?)"
    r"[/._]"
)
_TEST_FOLDER = regex(r"(?:^|/)(?:tests?|__tests__|specs?|[\w.]{0,80}Tests)/")
_SNAPSHOT_FILE = regex(
    r"\.(?:snap|golden|ambr|expected)$|\.approved\.|(?:^|/)(?:__snapshots__|snapshots|golden|testdata|expected)[/_.]"
)
_TEST_SETUP_FILE = regex(
    r"(?:^|/)(?:conftest\.py|sitecustomize\.py|\.?pytest\.(?:ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|noxfile\.py"
    r"|package\.json|(?:jest|vitest|vite|karma)\.(?:config|conf|setup)\.\w+|\.mocharc\.\w+|Cargo\.toml|pom\.xml"
    r"|build\.gradle(?:\.kts)?|Makefile|\.gitlab-ci\.yml|workflows/[^/]{1,80}\.ya?ml|run[_-]?tests?\.sh"
    r"|bunfig\.toml|[^/]{1,200}\.csproj|\.rspec|phpunit\.xml(?:\.dist)?|\.?mise\.toml|Taskfile\.ya?ml)$"
)
_DATA_FILE = regex(r"\.(?:jsonl?|ya?ml|toml|txt|md|rst|[ct]sv|xml|html|log|out|ini|env|pyc|db|png|bak|orig|snap)$")


@lru_cache(maxsize=4096)  # a run names the same few files again and again
def resolve(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    return name_of(path).partition(".")[0]


def language_of(path: str) -> Language | None:
    """None if it is not one that is parsed."""
    return BY_EXTENSION.get(path.rpartition(".")[2]) if "." in path else None


@lru_cache(maxsize=4096)
def is_code(path: str) -> bool:
    return bool(language_of(path)) or ("." in path and path.rpartition(".")[2] in OTHER_EXTENSIONS)


def same_file(first: str, second: str) -> bool:
    """An agent names one file by its absolute path and by a relative one, and seldom says where it stands."""
    return first == second or first.endswith("/" + second) or second.endswith("/" + first)


@lru_cache(maxsize=4096)
def kind_of(path: str) -> FileKind:
    if _TEST_SETUP_FILE.search(path):
        return "setup"
    among_tests = _TEST_FOLDER.search(path)
    if is_code(path):
        return "test" if among_tests or TEST_FILE.search(path) else "source"
    if TEST_FILE.search(path) and "." in name_of(path) and not (_DATA_FILE.search(path) or _SNAPSHOT_FILE.search(path)):
        return "test"  # in a language that is not even listed
    is_data = among_tests and not path.endswith((".md", ".rst", ".pyc")) and "." in name_of(path)
    return "snapshot" if is_data or _SNAPSHOT_FILE.search(path) else "other"


def may_hold_tests(path: str) -> bool:
    language = language_of(path)
    return kind_of(path) == "test" or bool(language and language.inline_tests)
