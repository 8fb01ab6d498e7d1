"""Jev, a gateway to it, or a local server of its protocol, through the official SDK."""

import os
from typing import Any

from pydantic import RootModel

from phoenix_trace_evals import quote
from phoenix_trace_evals.engine.config_tables import JudgeSettings
from phoenix_trace_evals.errors import JudgeError
from phoenix_trace_evals.values import canonical

from .backend import Backend, RawAnswers, RequestFailure, public, refusal
from .questions import Questions

_TIMEOUT, _CONNECT_WITHIN = 10, 5


class _AnyJson(RootModel[Any]):
    """The SDK's own model refuses sound answers over a missing `usage`, and lets unsound ones through."""


class Jev(Backend):
    price = 0.042
    output_price_ratio, output_tokens = 0.0, 0
    concurrency = 32
    tokens_per_second = 100_000.0  # TypeSafe's limit. Our count of tokens errs on the high side.

    def __init__(self, settings: JudgeSettings) -> None:
        try:
            from typesafe_sdk import constants
        except ImportError:
            raise JudgeError(
                "the judge needs the jev extra (typesafe-sdk): pip install 'phoenix-trace-evals[jev]'"
            ) from None
        self._key_name = constants.API_KEY_ENV
        self._key = _environment(self._key_name)
        self._url = settings.url or _environment(constants.BASE_URL_ENV) or constants.DEFAULT_BASE_URL
        self._timeout = settings.timeout or _TIMEOUT
        self.model = settings.model or _environment(constants.DEFAULT_MODEL_ENV) or constants.DEFAULT_MODEL
        try:
            self.endpoint = public(self._url)
        except ValueError:
            self.endpoint = ""
        if not self.endpoint.startswith(("http://", "https://")):
            raise JudgeError(f"judge.url or {constants.BASE_URL_ENV} is not an http:// or https:// address")

    def connect(self) -> None:
        import httpx2
        from typesafe_sdk import RetryPolicy, TypeSafeClient, TypeSafeError

        if not self._key:
            raise JudgeError(f"the judge needs a key: set {self._key_name}. For a local server, any value will do")
        try:
            httpx2.URL(self._url)
            self._client = TypeSafeClient(
                api_key=self._key,
                base_url=self._url,
                model=self.model,
                timeout=httpx2.Timeout(self._timeout, connect=min(self._timeout, _CONNECT_WITHIN)),
                retry=RetryPolicy(max_retries=0),  # ours pause every request, and would multiply with these
                compression=False,  # local servers do not read zstd
            )
        except httpx2.InvalidURL:
            raise JudgeError(f"the judge's address, {self.endpoint}, is not a valid URL") from None
        except TypeSafeError as error:
            raise JudgeError(f"{self._key_name}: {error}") from None

    def release(self) -> str | None:
        from typesafe_sdk import TypeSafeError

        try:
            models = self._client.models.list().models
        except TypeSafeError:  # gateways and local servers need not list their models
            return None
        return next((str(model.release_date) for model in models if model.name == self.model), None)

    def ask(self, state: dict[str, Any], questions: Questions) -> RawAnswers:
        import typesafe_sdk as sdk

        wire: Any = {name: question.wire for name, question in questions.items()}
        try:
            body = self._client.system_one(state, wire, response_model=_AnyJson).root
        except sdk.TypeSafeAPIResponseValidationError as error:
            return RawAnswers(None, self._text(error.body), None)
        except sdk.TypeSafeAPIError as error:
            raise refusal(error.status, self._text(error.body), error.headers, self._key_name) from None
        except sdk.TypeSafeAPITimeoutError:
            raise RequestFailure("slow", f"gave no answer within {self._timeout:g} s") from None
        except sdk.TypeSafeAPIConnectionError as error:
            raise RequestFailure("down", f"cannot be reached ({quote(error)})") from None
        fields = body if isinstance(body, dict) else {}
        tokens = usage.get("input_tokens") if isinstance(usage := fields.get("usage"), dict) else None
        tokens = tokens if type(tokens) is int and tokens > 0 else None
        model = model if isinstance(model := fields.get("model"), str) else None
        return RawAnswers(fields.get("answers"), self._text(body), tokens, model=model)

    def _text(self, body: Any) -> str:
        text = body if isinstance(body, str) else canonical(body)
        # A server may repeat the header. A local server's key may be one letter.
        return text.replace(self._key, "[secret]") if len(self._key) >= 8 else text


def _environment(name: str) -> str:
    return os.environ.get(name, "").strip()
