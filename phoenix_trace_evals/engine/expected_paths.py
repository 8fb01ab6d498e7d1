"""The paths that runs are expected to take, and the golden files that hold them as TOML for people to edit."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from ..coding.records import ActionKind
from ..errors import ConfigError, unknown
from ..model.tasks import Task
from ..patterns import by_word
from ..privacy import digest_in
from ..toml_files import faults_in, require_format, text_in
from ..values import canonical, structured, to_json

Mode = Literal["strict", "in_order", "any_order", "subset", "superset"]
On = Literal["tools", "actions", "nodes", "effects"]
Scope = Literal["trace", "session"]
Arguments = Literal["partial", "exact", "ignore"]

# As the value of an argument, it matches any value.
ANY = "<any>"

FORMAT = 1

_SPELLINGS = by_word(strict="strictly", in_order="ordered", any_order="unordered", ignore="ignored")
_SPELLINGS |= by_word(tools="tool", actions="action", nodes="node graph_nodes", effects="effect")
_KEYS = ("task", "name", "mode", "on", "scope", "arguments", "steps")
_HEADER = f"""\
# The paths that runs are expected to take. A task may have several.
# mode: strict, in_order, any_order, subset or superset. on: tools, actions, nodes or effects.
format = {FORMAT}
"""


class ExpectedStep(msgspec.Struct, frozen=True):
    name: str
    arguments: dict[str, Any] | None = None  # None for any
    note: str = ""  # for the outline


class Expected(msgspec.Struct, frozen=True):
    steps: tuple[ExpectedStep, ...]
    mode: Mode
    on: On
    arguments: Arguments
    task: str = "*"
    name: str = ""
    scope: Scope = "trace"


class Golden(list[Expected]):
    """Expected paths, for one task or many."""

    _indexed: list[Expected] | None = None  # the list as it was when it was last indexed

    def of(self, task: Task | str) -> list[Expected]:
        """The paths that name the task, or else those whose pattern matches it."""
        if self._indexed != self:
            self._indexed = self.copy()
            self._patterns = [path for path in self if "*" in path.task]
            self._by_task: dict[str, list[Expected]] = {}
            for path in self:
                self._by_task.setdefault(digest_in(path.task), []).append(path)
        if isinstance(task, str):
            task = Task(task, task, has_id=True)
        named = next(filter(None, map(self._by_task.get, task.digests)), None)
        return named or [path for path in self._patterns if task.is_named_by(path.task)]


def expected(
    steps: Sequence[Any],
    *,
    mode: str | None = None,
    on: str = "tools",
    scope: str | None = None,
    arguments: str = "partial",
    task: str = "*",
    name: str = "",
) -> Expected:
    """An expected path, from a list such as `["lookup_order", ("issue_refund", {"amount": 5})]`.

    `mode` is `strict`, `in_order`, `any_order`, `subset` or `superset`. `on` is `tools`, `actions`, `nodes` or
    `effects`. `scope` is `trace` or `session`. The defaults are `in_order` and `trace`, but for effects `any_order` and
    `session`. `arguments` is `partial`, `exact` or `ignore`, and applies to the steps that give some.
    """
    if not isinstance(steps, list | tuple):
        raise ConfigError('steps must be a list, such as ["lookup_order", "issue_refund"]')
    on = _choice(on, get_args(On), "value of on")
    mode = _choice(mode or ("any_order" if on == "effects" else "in_order"), get_args(Mode), "mode")
    scope = _choice(scope or usual_scope(on), get_args(Scope), "scope")
    if on == "effects":  # they have no order
        mode = {"strict": "any_order", "in_order": "superset"}.get(mode, mode)
    arguments = _choice(arguments, get_args(Arguments), "value of arguments")
    steps = list(map(_step, steps))
    if not steps and mode in ("in_order", "superset"):
        raise ConfigError(f"with no steps, every run would match {mode}. To expect no calls, use strict")
    if on not in ("tools", "effects") and arguments != "ignore" and any(step.arguments for step in steps):
        raise ConfigError(f"only tools and effects have arguments, and this path is on {on}")
    if on == "actions":
        actions = (*get_args(ActionKind), "*")
        steps = [msgspec.structs.replace(step, name=_choice(step.name, actions, "action")) for step in steps]
        steps = [next(repeats) for _, repeats in groupby(steps, lambda step: step.name)]
    return Expected(tuple(steps), mode, on, arguments, task, name, scope)  # type: ignore[arg-type]


def usual_scope(on: str | None) -> Scope:
    return "session" if on == "effects" else "trace"


def _choice(given: object, known: Sequence[str], what: str) -> str:
    """The known word that was meant, whatever its case and hyphens."""
    word = re.sub(r"[- ]", "_", str(given).strip().lower())
    if word in known or (word := _SPELLINGS.get(word, word)) in known:
        return word
    raise unknown(given, known, what)


def _step(given: Any) -> ExpectedStep:
    match given:
        case ExpectedStep():
            return given
        case str() if given.strip():
            return ExpectedStep(given.strip())
        case [str() as name, Mapping() as arguments]:
            return _step({"name": name, "arguments": arguments})
        case Mapping():
            fields = {_choice(key, ExpectedStep.__struct_fields__, "key in a step:"): given[key] for key in given}
            try:
                # Through JSON, as a trace's arguments came: a TOML date becomes text, and a tuple a list.
                return msgspec.convert(structured(to_json(fields)), ExpectedStep)
            except msgspec.ValidationError as error:
                raise ConfigError(f"the step {to_json(given)[:80]}: {error}") from None
    raise ConfigError(f"a step is a name, or a name with its arguments, and not {given!r}")


def load(path: str | os.PathLike[str]) -> Golden:
    """The expected paths in a golden file, or in every `.toml` file under a folder."""
    path = Path(path).expanduser()
    golden = Golden()
    for file in sorted(path.rglob("*.toml")) if path.is_dir() else [path]:
        with faults_in(file):
            golden += _parsed(text_in(file))
    if not golden:
        raise ConfigError(f"{path}: it holds no [[path]]. Make one with: trace-evals golden save")
    return golden


def extended(file: Path, paths: Iterable[Expected]) -> tuple[str, int]:
    """The file's text with the paths that it lacks appended, and how many those are. What a person wrote stays."""
    with faults_in(file):
        text = (text_in(file) if file.exists() else "").strip() or _HEADER.strip()
        present = set(map(_identity, _parsed(text)))
        new = [path for key, path in {_identity(path): path for path in paths}.items() if key not in present]
        text = "\n\n".join([text, *map(_toml, new)]) + "\n"
        _parsed(text)  # a file that has `[path]`, or `path = [...]`, cannot take another `[[path]]`
    return text, len(new)


def _identity(path: Expected) -> str:
    steps = [(step.name, step.arguments) for step in path.steps]
    return canonical([digest_in(path.task), path.mode, path.on, path.scope, steps])


def _parsed(text: str) -> list[Expected]:
    document = {_choice(key, ("format", "path"), "key"): value for key, value in tomllib.loads(text).items()}
    require_format(document, FORMAT)
    tables = document.get("path", [])
    return [_path(table, number) for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1)]


def _path(table: Any, number: int) -> Expected:
    try:
        if not isinstance(table, dict):
            raise ConfigError("write it as a [[path]] table")
        fields = {_choice(key, _KEYS, "key"): value for key, value in table.items()}
        steps = fields.pop("steps", None)
        if wrong := [key for key, value in fields.items() if type(value) not in (str, int)]:
            raise ConfigError(f"{wrong[0]} must be text")
        return expected(steps, **{key: str(value) for key, value in fields.items()})
    except ConfigError as error:
        raise ConfigError(f"path {number}: {error}") from None


def _toml(path: Expected) -> str:
    fields = {"task": path.task, "name": path.name, "mode": path.mode, "on": path.on}
    if path.scope != usual_scope(path.on):
        fields["scope"] = path.scope
    if any(step.arguments is not None for step in path.steps):
        fields["arguments"] = path.arguments
    lines = [f"{key} = {_inline(value)}" for key, value in fields.items() if value]
    return "\n".join(["[[path]]", *lines, "steps = [", *(f"    {_step_toml(step)}," for step in path.steps), "]"])


def _step_toml(step: ExpectedStep) -> str:
    fields = {"name": step.name, "arguments": step.arguments, "note": step.note or None}
    fields = {key: value for key, value in fields.items() if value is not None}
    return _inline(fields if len(fields) > 1 else step.name)


def _inline(value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):
        pairs = ", ".join(f"{tomlkit.key(key).as_string()} = {_inline(inner)}" for key, inner in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    # tomlkit writes the escape character as TOML 1.1 does, which Python cannot read yet.
    return "\\\\".join(part.replace("\\e", "\\u001b") for part in tomlkit.item(value).as_string().split("\\\\"))
