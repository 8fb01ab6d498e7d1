"""Did this call fail, or did it succeed with a result that talks about failure?"""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from ..language.text import name_tokens, stem, tokens
from ..language.tool_names import ToolName
from ..language.vocabulary import Vocabulary
from ..privacy import kind_of_field
from ..values import as_text, leaves
from .records import ToolCall


class CallStatus(NamedTuple):
    failed: bool = False
    reports_failure: bool = False
    error: str = ""


FINE = CallStatus()

# An error field, a list of errors, a false flag, a failed status, or a count of items that failed.
_Signal = Literal["", "error", "errors", "flag", "status", "some"]
# Whose words a tool returns: its own, those of documents, or those of logs, which are full of others' errors.
_Source = Literal["own", "documents", "logs"]

# A sentence or two. Longer text is content, unless it begins as an error does.
_SHORT = 240
# The words are the vocabulary's: "Tool error:", "Fehler!", "ERROR 1045", "Error while...", "An error occurred".
_BEGINS_AS_ERROR = r"""(?ix)\W{{0,4}}(?:
    (?:(?:{error_sources})[ _]?)?(?P<label>{error_labels})
        (?:\s*(?:[:：!！，(\]】>|]|$)|\s+(?:-|\d{{3}}|0x|(?:{error_sequels})\b|\w+ing\b[^:\n]{{0,80}}:))
    | (?:{error_openings})(?![a-z])
    | (?:ORA|PLS|SQLSTATE)\W?\d{{4,5}}\b | HTTP(?:/[\d.]+)?\ [45]\d\d\b | [45]\d\d:?\ (?:{http_reasons})
)"""
_ITS_ENTRIES = ("error_sources", "error_labels", "error_sequels", "error_openings", "http_reasons")
_EXCEPTION = re.compile(
    r"Traceback \(most recent|[\w.]{1,80}(?:Error|Exception|Timeout)(?::|\(|$| at )"
    # What `str(error)` gives for SQLAlchemy and for requests.
    r"|\(\w{1,30}\.(?:errors\.\w{1,60}|[\w.]{0,60}Error)\) |HTTPS?ConnectionPool\(host="
)
_HTTP_ERRORS = {str(status) for status in range(400, 600)}
_XML_FAULT = re.compile(r"<(?:\w{1,12}:)?(?:Fault|Error|ErrorResponse)[ >]")
_ERROR_PAGE = re.compile(r"<title>\s{0,9}([45]\d\d [^<]{3,60})</title>")
_ERROR_CODE = re.compile(r"ERR(?:OR)?_[A-Z0-9_]{3,60}")
_LOG_LINE = re.compile(r"\W{0,2}(?:ERROR|FATAL)\b(?!:)")
_FIRST_SENTENCE = re.compile(r"[^\n。]*?(?:[.!?](?=\s)|[\n。]|$)")
_STATUS_FIELDS = ("error", "flag", "status", "http", "errno", "text", "side")


class StatusReader:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._statuses = vocabulary.lexicon("failed_statuses", "good_statuses")
        self._sentences = vocabulary.lexicon("outages", "refusals", "own_failures", "harmless", "good_statuses", "done")
        self._done = vocabulary.lexicon("done:")
        self._says = vocabulary.says
        phrases = {name: "|".join(map(re.escape, vocabulary.entry(name))) for name in _ITS_ENTRIES}
        self._begins_as_error = re.compile(_BEGINS_AS_ERROR.format_map(phrases)).match
        self._stems = {name: set(map(stem, vocabulary.entry(name))) for name in ("turning_down", "rewords", "runs")}
        self._values = {name: set(vocabulary.entry(name)) for name in ("good_codes", "no_error", "own_statuses")}
        kinds = (*_STATUS_FIELDS, "affected", "list", "verdict", "receipt", "payload")
        self._fields = {kind: {_plain(key) for key in vocabulary.entry(f"{kind}_fields")} for kind in kinds}
        self._status_keys = {key for kind in _STATUS_FIELDS for key in self._fields[kind]}
        self._may_tell = self._status_keys | self._fields["list"] | self._fields["affected"] | {"failed"}
        self._outcome_keys = self._fields["flag"] | self._fields["payload"]
        self._keys_without_data = self._status_keys | {"data"}

    def of(self, call: ToolCall, name: ToolName) -> CallStatus:
        if isinstance(call.value, dict):
            return self._of_record(call, name, call.value)
        if isinstance(call.value, str):
            return self._of_text(call, name, call.value.strip())
        if isinstance(call.value, list) and len(call.value) == 1 and isinstance(call.value[0], dict):
            only = call.value[0]
            return self._of_record(call, name, only) if call.side_effect or only.keys() == {"error"} else FINE
        return FINE

    def _of_text(self, call: ToolCall, name: ToolName, text: str) -> CallStatus:
        source = _source_of(call, name)
        if opening := self._begins_as_error(text):
            if _is_a_reporter(call, name) and self._says(opening["label"] or "", "refusals"):  # "FAILED: 3 checks"
                return CallStatus(reports_failure=True, error=text)
            return FINE if _is_quoted_error(text, source) else CallStatus(True, error=text)
        if _EXCEPTION.match(text):
            is_quoted = source == "logs" or (source == "documents" and "\n" in text)
            return FINE if is_quoted else CallStatus(True, error=text)
        if error := _machine_error(text, source):
            return CallStatus(True, error=error)
        if len(text) > _SHORT or source == "logs" or name.verb in self._stems["rewords"]:
            return FINE
        return self._of_message(call, name, text, source)

    def _of_message(self, call: ToolCall, name: ToolName, text: str, source: _Source) -> CallStatus:
        said = self._bad_news_in(text, call)
        if not said:
            return FINE
        if _is_a_reporter(call, name) and ("outages" not in said or "checks" in name.kinds):
            return CallStatus(reports_failure=True, error=text)
        # From a read, "Request timed out" is a failure, but an article about time-outs is not.
        is_an_outage = "outages" in said and len(text) <= (120 if source == "own" else 60)
        is_own_failure = call.side_effect or (call.role == "other" and "own_failures" in said)
        return CallStatus(True, error=text) if is_own_failure or is_an_outage else FINE

    def _bad_news_in(self, text: str, call: ToolCall) -> frozenset[str]:
        """The entries of its first sentence's first telling phrase, if that is bad news and no later one mends it."""
        first = _FIRST_SENTENCE.match(text)
        words = tokens(first[0] if first else text)
        found = self._sentences.scan(words)
        at, end, tags = next((one for one in found if "harmless" not in one[2]), (0, 0, frozenset()))
        if not tags & {"outages", "refusals"} or self._done.scan(words[:at]) or self._echoes(call, words[at]):
            return frozenset()
        later = self._says(text.partition(". ")[2], "good_statuses", "outages", "refusals", "negations", "harmless")
        is_mended = later - {"harmless"} == {"good_statuses"}
        is_a_notice = self._says(words[0], "notices")
        is_a_headline = not words[at].isascii() and end < len(words)  # 发射失败：..., "launch fails: ..."
        return frozenset() if is_mended or is_a_notice else tags - {"own_failures"} if is_a_headline else tags

    def _of_record(self, call: ToolCall, name: ToolName, record: dict[Any, Any]) -> CallStatus:
        keys = _plain_keys(tuple(record))
        if len(keys) == 1 and call.side_effect and (inner := self._of_only_field(call, name, record)).failed:
            return inner
        if self._may_tell.isdisjoint(keys) and False not in record.values():
            return FINE
        fields = dict(zip(keys, record.values(), strict=True))
        if fields.get("iserror") is True:
            return CallStatus(True, error=self._error_in(fields))
        signal = self._signal(call, name, fields)
        if not signal:
            return FINE
        if signal == "some":
            return CallStatus(reports_failure=True, error=f"{fields['failed']} failed")
        given = {str(value) for _, value in leaves(call.args)}
        others = [value for key, value in fields.items() if key not in self._status_keys and _holds_anything(value)]
        data = [value for value in others if str(value) not in given]
        if call.side_effect:
            # An import that lists two bad rows beside its count of good ones has worked.
            failed = signal != "errors" or not any(data)
        elif "checks" in name.kinds and signal in ("flag", "errors", "status"):
            failed = False
        elif call.role == "other" and name.words & self._stems["runs"]:
            failed = signal != "errors"
        elif signal == "status":
            failed = not others and "reports" not in name.kinds and call.role != "wait"
        elif signal == "flag":
            failed = not data or "reports" not in name.kinds
        else:
            failed = not data or (call.role == "other" and signal != "errors")
        return CallStatus(failed, not failed and not call.side_effect, self._error_in(fields))

    def _of_only_field(self, call: ToolCall, name: ToolName, record: dict[Any, Any]) -> CallStatus:
        """A write's `{"refund": {"status": "failed"}}`. Of any other record, the status is the record's own."""
        ((key, inner),) = record.items()
        if not isinstance(inner, dict) or not inner:
            return FINE
        if _plain(str(key)) in name.actions or (len(inner) == 1 and isinstance(next(iter(inner.values())), dict)):
            return self._of_record(call, name, inner)
        outcome = {field: value for field, value in inner.items() if _plain(str(field)) in self._outcome_keys}
        return self._of_record(call, name, outcome)

    def _signal(self, call: ToolCall, name: ToolName, fields: dict[str, Any]) -> _Signal:
        """Which kind of field says that something failed, if one does. A flag outweighs a status, and that the rest."""
        bad_status: _Signal = ""
        has_good_status = False
        telling = [key for key in fields if key in self._may_tell or fields[key] is False]
        for key in telling:
            value = fields[key]
            if key in self._fields["flag"] and isinstance(value, bool):
                return "" if value else "flag"
            if key in self._fields["status"] and isinstance(value, str) and len(value) < 40:
                words = tokens(value)
                tags = self._statuses.exactly(words)
                if "good_statuses" in tags:
                    has_good_status = True
                elif tags:
                    bad_status = self._status_signal(call, name, words) or bad_status
        if bad_status or has_good_status:  # a gateway's own "SUCCESS" does not outweigh the "FAIL" that it carries
            return bad_status
        for key in telling:
            if signal := self._field_signal(call, name, fields, key):
                return signal
        return "error" if self._is_only_bad_news(call, name, fields) else ""

    def _status_signal(self, call: ToolCall, name: ToolName, words: list[str]) -> _Signal:
        """A status that sounds bad may be the call's own, that of the thing it read, or just what it asked for."""
        if self._is_its_aim(stem(words[0]), name) or self._echoes(call, words[0]):
            return ""
        if words[0] == "exception" and not call.side_effect:
            return "status"
        return "error" if "".join(words) in self._values["own_statuses"] else "status"

    def _field_signal(self, call: ToolCall, name: ToolName, fields: dict[str, Any], key: str) -> _Signal:
        value = fields[key]
        if key in self._fields["http"] and _is_http_error(key, fields):
            return "error" if key != "code" or fields.keys() & self._fields["text"] else ""
        if key in self._fields["error"] or key in self._fields["errno"]:
            if not self._is_error(value, key in self._fields["errno"]):
                return ""
            return "errors" if key == "errors" else "error"
        if value is False and self._is_its_action(key, name):
            return "flag"
        if not call.side_effect:
            return ""
        if type(value) is int and value > 0:
            return "some" if key == "failed" else ""
        if type(value) is int and value == 0:
            return "error" if key in self._fields["affected"] else ""
        return "error" if key in self._fields["list"] and _lists_an_error(value) else ""

    def _is_only_bad_news(self, call: ToolCall, name: ToolName, fields: dict[str, Any]) -> bool:
        """The result has no data, and its message or its code reads as an error."""
        if fields.get("data") or not fields.keys() <= self._keys_without_data:
            return False
        message_keys = self._fields["text"] | {"result"}
        # "Sold out" refuses a booking, but may be the very state that an update was to bring about.
        if call.side_effect and name.actions & {"book", "pay", "refund"}:
            message_keys.add("status")
        for key in fields.keys() & message_keys:
            if isinstance(fields[key], str) and self._of_text(call, name, fields[key].strip()).failed:
                return True
            if self._is_bad_code(fields.get("code"), fields[key], call):
                return True
        return False

    def _is_bad_code(self, code: Any, text: Any, call: ToolCall) -> bool:
        """APIs that answer `{"code": ..., "msg": ...}` mean success by a few round numbers, and failure by the rest."""
        if code is None or str(code).lower() in self._values["good_codes"]:
            return False
        said = self._sentences.tags(tokens(as_text(text)[:_SHORT]))
        is_number = str(code).lstrip("-").isdecimal()
        return bool(said & {"outages", "refusals"}) or (is_number and call.role != "read" and not said)

    def _is_its_aim(self, status: str, name: ToolName) -> bool:
        return status in name.words or {status, name.verb} <= self._stems["turning_down"]

    def _is_its_action(self, key: str, name: ToolName) -> bool:
        """`{"sent": false}` from a tool that sends, or `{"valid": false}` from one that checks."""
        if "checks" in name.kinds:
            return key in self._fields["verdict"]
        if name.role == "read":
            return False
        says_done = {f"done:{action}" for action in name.actions & {"send"}} & self._done.exactly([key])
        return stem(key) == name.verb or bool(says_done) or key in self._fields["receipt"]

    def _is_error(self, value: Any, is_code: bool) -> bool:
        if isinstance(value, str):
            return value.strip().lower() not in {"", *self._values["no_error"]}
        if isinstance(value, dict):
            return any(value.values())
        # A bare number under `errors` is a count.
        return bool(value) and (is_code or type(value) not in (int, float))

    def _error_in(self, fields: dict[str, Any]) -> str:
        for keys in (
            self._fields["error"],
            self._fields["text"] | self._fields["list"] | {"body", "content"},
            self._fields["errno"] | self._fields["status"] | self._fields["http"],
        ):
            for key, value in fields.items():
                if key in keys and value and value is not True:
                    texts = [
                        text for label, text in leaves(value) if isinstance(text, str) and not kind_of_field(label)
                    ]
                    return ": ".join(texts[:3]) or f"{key} {as_text(value)}"
        return as_text(fields)

    @staticmethod
    def _echoes(call: ToolCall, word: str) -> bool:
        """`set_status(status="failed")` is not failing when it answers `failed`."""
        return word in call.arguments.lower() and any(
            isinstance(value, str) and word in tokens(value[:40]) and len(value) < 40 for _, value in leaves(call.args)
        )


status_reader = lru_cache(maxsize=8)(StatusReader)


def _source_of(call: ToolCall, name: ToolName) -> _Source:
    if call.side_effect or call.role == "other":
        return "own"
    if "quotes_errors" in name.kinds:
        return "logs"
    return "documents" if "quotes" in name.kinds else "own"


def _is_a_reporter(call: ToolCall, name: ToolName) -> bool:
    """Its job is to say whether something else is well."""
    return not call.side_effect and bool(name.kinds & {"checks", "reports"})


def _is_quoted_error(text: str, source: _Source) -> bool:
    """Text that begins as an error does is only what the tool was asked to fetch."""
    if source == "own":
        return False
    if source == "logs":
        return "\n" in text or not text.startswith("Error")
    return bool(_LOG_LINE.match(text)) or (text.count("\n") > 2 and not text.startswith(("Error", "<")))


def _machine_error(text: str, source: _Source) -> str:
    """The words of an HTTP error page, a bare error code or an XML fault."""
    if not text.startswith("<"):
        return text if source == "own" and _ERROR_CODE.fullmatch(text) else ""
    if page := _ERROR_PAGE.search(text[:600]):
        return page[1]
    if source == "own" and _XML_FAULT.search(text[:600]):
        return " ".join(re.sub(r"<[^<>]*>", " ", text[:1200]).split()) or text
    return ""


@lru_cache(maxsize=4096)
def _plain_keys(keys: tuple[Any, ...]) -> list[str]:
    return [_plain(str(key)) for key in keys]


def _plain(key: str) -> str:
    """`statusCode` and `status_code` as one word."""
    return "".join(name_tokens(key))


def _holds_anything(value: Any) -> bool:
    """GraphQL answers a failure with `{"data": {"field": null}}`."""
    return any(leaf not in (None, "") for _, leaf in leaves(value))


def _lists_an_error(value: Any) -> bool:
    return any(key in ("severity", "level") and str(leaf).lower() in ("error", "fatal") for key, leaf in leaves(value))


def _is_http_error(key: str, fields: dict[str, Any]) -> bool:
    """GitHub gives the status as text, beside a message. A `code` that is text may be an account's or a product's."""
    value = fields[key]
    if type(value) is str:
        return value in _HTTP_ERRORS and key != "code" and "message" in fields
    return type(value) is int and 400 <= value < 600
