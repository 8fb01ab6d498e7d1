"""Valid answers, kept on disk. A file's name is a hash of the request, and it holds only numbers."""

import json
import os
import time
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from platformdirs import user_cache_path

from ...values import hex_digest
from .builtin import Answers
from .requests import JudgeRequest

TOO_LONG: Literal["too long"] = "too long"

_FOLDER = "phoenix-trace-evals/judge-1"
_ALIASES = ("latest", "preview")
_TRUSTED_FOR = 24 * 3600


class _Alias(msgspec.Struct):
    """What an alias such as `jev-latest` last stood for."""

    model: str | None = None
    released: str | None = None
    salt: str = ""  # goes into the files' names once the model has changed, so that earlier answers are not found


class Cache:
    """A file is written whole and then renamed, so other processes and a killed run never see half of one."""

    def __init__(self, endpoint: str, model: str) -> None:
        self._folder = Path(os.environ.get("XDG_CACHE_HOME") or user_cache_path()) / _FOLDER
        self._judge = json.dumps([endpoint, model])
        self._model = model
        self._trouble: str | None = None
        self.is_for_alias = model.endswith(_ALIASES)
        self._alias_file = self._folder / "aliases" / hex_digest(self._judge)
        try:
            self._alias = msgspec.json.decode(self._alias_file.read_bytes(), type=_Alias)
        except (OSError, msgspec.DecodeError):
            self._alias = _Alias()
        # A run that learns of a new model from a reply has planned its budget on the old answers, and ends on them.
        self._planned_with = self._alias.salt

    @property
    def notes(self) -> list[str]:
        notes = [self._trouble] if self._trouble else []
        changed = f"{self._model} is now {self._alias.model}: the next run replaces the earlier model's cached answers"
        return notes if self._planned_with == self._alias.salt else [*notes, changed]

    @property
    def is_in_doubt(self) -> bool:
        """Whether the alias may have moved unseen, since no reply has named its model for a day."""
        return self._alias_file.exists() and time.time() - self._alias_file.stat().st_mtime > _TRUSTED_FOR

    def answered_by(self, model: str) -> None:
        if self.is_for_alias:
            self._record(_Alias(model, self._alias.released), changed=self._alias.model not in (None, model))

    def released_on(self, date: str | None) -> None:
        if date and self._alias.released not in (None, date):
            self._record(_Alias(None, date), changed=True)
        elif (date and not self._alias.released) or not self._alias_file.exists():
            self._record(_Alias(self._alias.model, date), changed=False)

    def forget_earlier_model(self) -> None:
        self._planned_with = self._alias.salt

    def get(self, request: JudgeRequest) -> Answers | Literal["too long"] | None:
        types = {name: dict if question.type == "choice" else float for name, question in request.questions.items()}
        for salt in dict.fromkeys([self._alias.salt, self._planned_with]):
            path = self._path(request, salt)
            with suppress(OSError, ValueError):
                kept = json.loads(path.read_bytes())
                if self._predates_the_model(path):
                    continue
                if kept == TOO_LONG:
                    return TOO_LONG
                if isinstance(kept, dict) and {name: type(answer) for name, answer in kept.items()} == types:
                    return kept
        return None

    def put(self, request: JudgeRequest, answers: Answers | Literal["too long"]) -> None:
        self._write(self._path(request, self._alias.salt), answers)

    def _predates_the_model(self, path: Path) -> bool:
        """Answers from before the alias was first recorded name no model, but they have a date."""
        with suppress(TypeError, ValueError):
            return path.stat().st_mtime < datetime.fromisoformat(self._alias.released or "").timestamp() <= time.time()
        return False

    def _record(self, alias: _Alias, *, changed: bool) -> None:
        alias.salt = f"{alias.model} {alias.released}" if changed else self._alias.salt
        self._alias = alias
        self._write(self._alias_file, msgspec.to_builtins(alias))

    def _write(self, path: Path, content: Any) -> None:
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps(content))
            draft.replace(path)
        except OSError as error:
            self._trouble = f"answers cannot be kept in {self._folder} ({error.strerror}), so a rerun pays again"

    def _path(self, request: JudgeRequest, salt: str) -> Path:
        # A yes-or-no answer is kept as the probability of the fault, which turns on the good answer.
        good = [question.good for _, question in sorted(request.questions.items())]
        name = hex_digest(f"{self._judge}{request.digest}{good}{salt}")
        return self._folder / f"{name[:2]}/{name[2:]}.json"
