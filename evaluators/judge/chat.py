"""The same questions for any chat model, through `phoenix.evals.LLM`."""

import copy
import json
import math
import threading
from contextlib import suppress
from operator import attrgetter
from typing import Any

from phoenix_trace_evals import ConfigError, quote
from phoenix_trace_evals.engine.config_tables import JudgeSettings
from phoenix_trace_evals.errors import JudgeError
from phoenix_trace_evals.values import canonical

from .backend import Backend, RawAnswers, RequestFailure, public, refusal
from .questions import CAUTION, Question, Questions

_TIMEOUT = 60
# A chat model's own figures are not probabilities, so it picks a word.
_SURE = {"no": 0.02, "probably no": 0.25, "unsure": 0.5, "probably yes": 0.75, "yes": 0.98}
# Those of LiteLLM's providers that are known to send to the `api_base` that they are given.
_LITELLM_WITH_URL = ("openai/", "azure/", "anthropic/", "ollama/", "ollama_chat/", "hosted_vllm/", "litellm_proxy/")
# The steps from each provider's client to the method that sends a request.
_TO_THE_CALL = {"chat", "completions", "messages", "models", "create", "generate_content", "completion"}


class ChatModel(Backend):
    # Guesses on the high side, so that the budget holds for a model whose prices nobody gave.
    price, output_price_ratio, output_tokens = 3.0, 5.0, 150
    concurrency = 8
    tokens_per_second = math.inf

    def __init__(self, settings: JudgeSettings, llm: Any = None) -> None:
        self._llm = copy.copy(llm or _llm(settings))
        # Its limiter swallows Retry-After, and starts at five requests a second.
        self._llm._rate_limiters = []
        self.model = f"{self._llm.provider}/{self._llm.model}"
        client = self._llm._sync_client
        self._options = _litellm_options(client, settings.url) if hasattr(client, "model_string") else {}
        address = self._options.get("api_base") or _address_of(client)
        if settings.url and public(address or "") != public(settings.url):
            raise JudgeError(
                f"nothing was sent: {self.model} would not use judge.url ({public(settings.url)}). "
                "Give the LLM that address, or unset judge.url"
            )
        self.endpoint = public(address or self._llm.provider)
        # `generate_object` drops the provider's count of tokens, which alone shows what a model spent on reasoning.
        self._last = threading.local()
        adapter = self._llm._sync_adapter = copy.copy(self._llm._sync_adapter)
        sender = "_litellm" if hasattr(adapter, "_litellm") else "client"
        setattr(adapter, sender, _Recorded(getattr(adapter, sender), self._last))

    def ask(self, state: dict[str, Any], questions: Questions) -> RawAnswers:
        options = {name: _options(question) for name, question in questions.items()}
        fields = {name: {"type": "string", "enum": listed} for name, listed in options.items()}
        schema = {"type": "object", "properties": fields, "required": list(fields)}
        asked = "\n".join(f"{name}: {question.ask}{_meanings(question)}" for name, question in questions.items())
        brief = f"The next message is the state of an AI agent's run, as JSON. {CAUTION} Answer each question.\n{asked}"
        prompt = [
            {"role": "system", "content": brief},
            {"role": "user", "content": json.dumps(state, ensure_ascii=False)},
        ]
        self._last.response = None
        try:
            reply = self._llm.generate_object(prompt, schema, **self._options)
        except json.JSONDecodeError as error:
            return RawAnswers(None, error.doc, *self._tokens())
        except Exception as error:  # each provider's library has its own
            raise _failure(error) from None
        picked = reply if isinstance(reply, dict) else {}
        answers = {
            name: _as_jev(picked[name], questions[name]) for name in questions if picked.get(name) in options[name]
        }
        return RawAnswers(answers, canonical(reply), *self._tokens())

    def _tokens(self) -> tuple[int | None, int]:
        """The last response's input and output tokens, by the names that OpenAI, Anthropic and Google give them."""
        usage = getattr(self._last.response, "usage", None) or getattr(self._last.response, "usage_metadata", None)

        def count(*names: str) -> int:
            return sum(value for name in names if type(value := getattr(usage, name, None)) is int)

        read = count("prompt_tokens") or count("input_tokens", "prompt_token_count")
        written = count("completion_tokens") or count("output_tokens", "candidates_token_count", "thoughts_token_count")
        return read or None, written or self.output_tokens


class _Recorded:
    """A provider's client, whose last response is kept for the thread that asked."""

    def __init__(self, inner: Any, last: threading.local) -> None:
        self._inner, self._last = inner, last

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._inner, name)
        return _Recorded(attribute, self._last) if name in _TO_THE_CALL else attribute

    def __call__(self, *args: Any, **options: Any) -> Any:
        self._last.response = self._inner(*args, **options)
        return self._last.response


def _litellm_options(client: Any, url: str | None) -> dict[str, Any]:
    """Phoenix keeps what a LiteLLM client was made with, and never passes it on, so each call must."""
    options = dict(client.config)
    if address := options.pop("base_url", None) or options.get("api_base") or url:
        if not client.model_string.startswith(_LITELLM_WITH_URL):
            raise JudgeError(
                f"nothing was sent: LiteLLM may not use the address {public(address)} for {client.model_string}. "
                f"Begin the model's name with one of {', '.join(_LITELLM_WITH_URL)}"
            )
        options["api_base"] = address
    return options


def _address_of(client: Any) -> str | None:
    """The server's URL, wherever OpenAI's, Anthropic's, LangChain's or Google's client holds it."""
    for path in ("base_url", "openai_api_base", "anthropic_api_url", "_api_client._http_options.base_url"):
        with suppress(AttributeError):
            if address := attrgetter(path)(client):
                return str(address)
    return None


def _llm(settings: JudgeSettings) -> Any:
    from phoenix.evals import LLM

    if not settings.model:
        raise ConfigError(f"judge.model: name the model of the provider {settings.provider}")
    options: dict[str, Any] = {"base_url": settings.url} if settings.url else {}
    if settings.provider == "google" and options:
        options = {"http_options": options}
    if settings.provider in ("openai", "azure", "anthropic"):
        options["timeout"] = settings.timeout or _TIMEOUT
    try:
        return LLM(provider=settings.provider, model=settings.model, **options)
    except (ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        hint = " Is its library installed?" if "Unknown provider" in cause else ""
        raise JudgeError(f"the judge cannot use {settings.provider}: {quote(cause, 300)}{hint}") from None


def _options(question: Question) -> list[str]:
    return list(question.criteria or _SURE)


def _meanings(question: Question) -> str:
    if isinstance(question.criteria, dict):
        return " " + "; ".join(f"{name} = {meaning}" for name, meaning in question.criteria.items())
    return f" One of: {' | '.join(_options(question))}"


def _as_jev(picked: str, question: Question) -> dict[str, Any]:
    if question.type == "noul":
        return {"type": "noul", "noul": _SURE[picked]}
    options = _options(question)
    if question.type == "choice":
        return {"type": "choice", "choice": picked, "probabilities": dict.fromkeys(options, 0) | {picked: 1}}
    level = options.index(picked)
    chances = dict.fromkeys(map(str, range(len(options))), 0) | {str(level): 1}
    return {"type": "score", "score": level, "probabilities": chances}


def _failure(error: BaseException) -> RequestFailure:
    """Phoenix wraps some of a provider's errors in its own."""
    for cause in filter(None, (error, error.__cause__)):
        if isinstance(status := getattr(cause, "status_code", getattr(cause, "code", None)), int):
            headers = getattr(getattr(cause, "response", None), "headers", None) or {}
            return refusal(status, str(cause), headers, "the provider's key")
    if "Timeout" in type(error).__name__:
        return RequestFailure("slow", "gave no answer in time")
    if "Connect" in type(error).__name__:
        return RequestFailure("down", f"cannot be reached ({quote(error)})")
    return RequestFailure("invalid", f"the reply has no answers ({type(error).__name__})", raw=str(error))
