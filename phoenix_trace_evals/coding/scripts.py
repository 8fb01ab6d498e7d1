"""The edits that a short Python or Node script makes, read from its syntax."""

import ast
import warnings
from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ..patterns import regex
from .languages import JAVASCRIPT
from .literals import unescape
from .paths import resolve
from .records import Operation
from .search import search
from .sed import Pattern, Unfollowable
from .syntax import Syntax, TooComplex

if TYPE_CHECKING:
    from tree_sitter import Node

_MAY_CHANGE_FILES = regex(
    r"write_|writeFile|appendFile|remove\(|unlink\(|rename\(|os\.replace\(|\.touch\(|shutil\.|inplace"
    r"""|open\([^\n]{0,300}?(?:['"](?:[wax]|r[bt]?\+)[bt+]{0,2}['"]|mode)"""
)
_LONGEST_TEXT = 200_000
_MOST_STEPS = 200
_MOST_OPERATIONS = 2000
_FILE_MODULES = ("os", "shutil")


class _File(NamedTuple):
    path: str
    mode: str


class _Text(NamedTuple):
    """A file's content, after some changes."""

    path: str
    steps: tuple[Operation, ...] = ()


_Value = str | _File | _Text | None


def script_operations(source: str, folder: str, program: str = "python") -> list[Operation]:
    return list(map(copy, _operations(source, folder, program)))


@lru_cache(maxsize=16)  # a script is run again after each attempt at a fix
def _operations(source: str, folder: str, program: str) -> list[Operation]:
    if not search(_MAY_CHANGE_FILES, source):
        return []
    reader = _Reader(folder)
    try:
        with warnings.catch_warnings(action="ignore"):
            syntax = Syntax(JAVASCRIPT.grammar, source, {}) if program == "node" else None
            reader.visit(_as_python(syntax, syntax.root) if syntax else ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError, TooComplex):
        return [Operation("unknown")]
    if len(reader.operations) > _MOST_OPERATIONS:
        return [Operation("unknown")]
    written = {operation.path for operation in reader.operations}
    return reader.operations + [Operation("unknown", path) for path in reader.opened if path not in written]


class _Reader(ast.NodeVisitor):
    """Follows strings and files through assignments. Each statement counts once, whatever governs it."""

    def __init__(self, folder: str) -> None:
        self.operations: list[Operation] = []
        self.opened: list[str] = []
        self._folder = folder
        self._names: dict[str, _Value] = {}

    def visit_ImportFrom(self, node: ast.AST) -> None:
        """Nothing in it is worth the time that a visit takes."""

    visit_Import = visit_Name = visit_Constant = visit_ImportFrom

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self._value(node.value)
        for target in node.targets:
            self._bind(target, value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._bind(node.target, self._value(ast.BinOp(node.target, node.op, node.value)))

    def visit_withitem(self, node: ast.withitem) -> None:
        self._bind(node.optional_vars, self._value(node.context_expr))

    def visit_Call(self, node: ast.Call) -> None:
        self._value(node)

    def _bind(self, target: ast.expr | None, value: _Value) -> None:
        if isinstance(target, ast.Name):
            self._names[target.id] = value

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name):
                return self._names.get(name)
            case ast.Call():
                return self._call(node)
            case ast.BinOp(op=ast.Add() | ast.Div() as operator):
                left, right = self._value(node.left), self._value(node.right)
                if isinstance(left, str) and isinstance(right, str) and len(left) + len(right) < _LONGEST_TEXT:
                    return left + ("/" if isinstance(operator, ast.Div) else "") + right
                if isinstance(left, _Text) and isinstance(right, str):
                    return _then(left, Operation("append", left.path, new=right))
        return None

    def _call(self, node: ast.Call) -> _Value:
        owner = self._value(node.func.value) if isinstance(node.func, ast.Attribute) else None
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        values = [owner] * (owner is not None) + list(map(self._value, node.args))
        named = {keyword.arg: keyword.value for keyword in node.keywords}
        match name, values:
            case "Path" | "str", [str(path)]:
                return path
            case "open", [path, *rest]:
                mode = rest[0] if rest else self._value(named["mode"]) if "mode" in named else "r"
                file = _File(resolve(self._folder, path) if isinstance(path, str) else "", str(mode))
                if set(file.mode) & set("wa+x"):
                    self.opened.append(file.path)
                return file
            case "read", [_File(path=path)]:
                return _Text(path)
            case "read_text" | "readFileSync", [str(path), *_]:
                return _Text(resolve(self._folder, path))
            case "replace" | "replaceAll", [_Text() as text, str(old), str(new), *count]:
                return _then(text, _replacement(text.path, old, new, everywhere=not count))
            case "sub", [str(pattern), str(new), _Text() as text, *_]:
                flags = ast.unparse(named["flags"]) if "flags" in named else ""
                return _then(text, _substitution(text.path, pattern, new, flags, everywhere="count" not in named))
            case "write", [_File() as file, content]:
                self._write(file, content)
            case _, [path, content, *_] if name.startswith(("write_text", "write_bytes", "writeFile", "appendFile")):
                is_known = isinstance(path, str) and (owner is not None or "File" in name)
                self._write(_File(resolve(self._folder, str(path)) if is_known else "", name[0]), content)
            case "write_text" | "FileInput", _:
                self.opened.append("")
            case "input", _ if "inplace" in named:
                self.opened.append("")
            case _ if owner is not None or _may_act_on_files(node.func):
                self._manage(name, [resolve(self._folder, one) if isinstance(one, str) else "" for one in values])
        return None

    def _manage(self, name: str, paths: list[str]) -> None:
        """A call that may remove, make, move or copy files. A path is empty if it is not known."""
        match name, paths:
            case "remove" | "unlink" | "rmtree", [path] if path:
                self.operations.append(Operation("delete", path))
            case "touch", [path] if path:
                self.operations.append(Operation("touch", path))
            case "rename" | "move" | "replace", [path, to] if path and to:
                self.operations.append(Operation("move", path, new=to))
            case "copy" | "copyfile" | "copy2" | "copytree", [_, _, *_]:
                self.opened.append("")

    def _write(self, file: _File, content: _Value) -> None:
        if file.path and isinstance(content, str):
            again = self.operations and self.operations[-1].path == file.path
            self.operations.append(
                Operation("append" if again or "a" in file.mode else "write", file.path, new=content)
            )
        elif file.path and isinstance(content, _Text) and content.path == file.path and content.steps:
            self.operations += content.steps
        else:
            self.operations.append(Operation("unknown", file.path))


def _may_act_on_files(callee: ast.expr) -> bool:
    """`os.remove("a")` and `remove("a")` may, and `names.remove("a")` does not."""
    return not isinstance(callee, ast.Attribute) or getattr(callee.value, "id", "") in _FILE_MODULES


def _then(text: _Text, step: Operation) -> _Text | None:
    return _Text(text.path, (*text.steps, step)) if len(text.steps) < _MOST_STEPS else None


def _replacement(path: str, old: str, new: str, *, everywhere: bool) -> Operation:
    """Unlike an edit tool, a script does not complain when it finds nothing to replace."""

    def rewrite(text: str, first: int) -> str | None:
        count = text.count(old)
        return text.replace(old, new, count if everywhere else 1) if count * len(new) < _LONGEST_TEXT else None

    return Operation("rewrite", path, old, new, rewrite=rewrite)


def _substitution(path: str, pattern: str, new: str, flags: str, *, everywhere: bool) -> Operation:
    modes = "s" * ("DOTALL" in flags or "re.S" in flags) + "m" * ("re.M" in flags)
    written = (f"(?{modes})" if modes else "") + pattern.replace("\\Z", "\\z")

    def rewrite(text: str, first: int) -> str | None:
        try:
            return Pattern(written).substitute([text], unescape(new), everywhere=everywhere)[0]
        except Unfollowable:
            return None

    return Operation("rewrite", path, pattern.replace("\\", ""), new, rewrite=rewrite)


def _as_python(syntax: Syntax, node: "Node") -> Any:
    """The strings, names, calls and assignments of JavaScript, as Python's syntax has them."""
    if node.type in ("string", "template_string"):
        return ast.Constant(unescape(syntax.text(node)[1:-1]))
    if node.type.endswith("identifier"):
        return ast.Name(syntax.text(node))
    parts = [_as_python(syntax, part) for part in node.named_children]
    match node.type, parts:
        case "member_expression", [owner, ast.Name(id=name)]:
            return ast.Attribute(owner, name)
        case "call_expression", [callee, ast.Tuple(elts=given)]:
            is_once = getattr(callee, "attr", "") == "replace"
            return ast.Call(callee, given + [ast.Constant(1)] * is_once, [])
        case "variable_declarator" | "assignment_expression", [name, value]:
            return ast.Assign([name], value)
    return ast.Tuple(parts)
