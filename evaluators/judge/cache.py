"""Valid answers, kept on disk. A file's name is a hash of the request, and it holds only numbers."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from .answers import Answers
from .requests import Request

TOO_LONG: Literal["too long"] = "too long"

_FOLDER = "phoenix-trace-evals/judge-1"


class Cache:
    """A file is written whole and then renamed, so other processes and a killed run never see half of one."""

    def __init__(self, endpoint: str, model: str) -> None:
        self._folder = Path(os.environ.get("XDG_CACHE_HOME") or user_cache_path()) / _FOLDER
        self._judge = json.dumps([endpoint, model])
        self.trouble: str | None = None

    def get(self, request: Request) -> Answers | Literal["too long"] | None:
        try:
            kept = json.loads(self._path(request).read_bytes())
        except (OSError, ValueError):
            return None
        if kept == TOO_LONG:
            return TOO_LONG
        kinds = {name: dict if one.type == "choice" else float for name, one in request.questions.items()}
        return kept if isinstance(kept, dict) and {name: type(one) for name, one in kept.items()} == kinds else None

    def put(self, request: Request, answers: Answers | Literal["too long"]) -> None:
        path = self._path(request)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(json.dumps(answers))
            draft.replace(path)
        except OSError as error:
            self.trouble = f"answers cannot be kept in {self._folder} ({error.strerror}), so a rerun pays again"

    def _path(self, request: Request) -> Path:
        # A yes-or-no answer is kept as the probability of the fault, which turns on the good answer.
        good = [question.good for _, question in sorted(request.questions.items())]
        name = hashlib.sha256(f"{self._judge}{request.digest}{good}".encode()).hexdigest()
        return self._folder / name[:2] / f"{name[2:]}.json"
