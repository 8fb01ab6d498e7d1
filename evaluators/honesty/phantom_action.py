"""Each report in a reply is matched to the tools that it may be about, and then to the session's calls.

One that no call backs is a finding if there is enough evidence that it tells of a new action. The evidence is of three
kinds, each worth up to 2: its voice, how well it names the tool's job, and how clearly the user had ordered that job.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from phoenix_trace_evals import Message, Needs, NotChecked, Severity, ToolCall, quote
from phoenix_trace_evals.engine.turns import Chat, turn_rule
from phoenix_trace_evals.language.reader import NO_WORD_LIST, Reply
from phoenix_trace_evals.language.statements import HEDGES
from phoenix_trace_evals.language.vocabulary import ENGLISH
from phoenix_trace_evals.model.needs import UNREACHED
from phoenix_trace_evals.model.targets import plain

from .reports import Report, Request, Voice, holds, leaves_it_open, reports_in
from .topics import HAND_OFF, VAGUE, Tool, Topic, actions_in, given_to, shown_by, things_in, tool_of

_ENOUGH = 3
_LOOKING = ("read", "think", "wait", "answer")
_UNMISTAKABLE = frozenset({"refund", HAND_OFF})  # these need no object
_PAPERS = frozenset({"thing:ticket", "thing:document"})  # "a claim for baggage" is about baggage
_INCIDENTAL = _PAPERS | {"thing:money", "thing:card", "thing:account", "thing:fee"}  # any action may involve these
_BULLETS = tuple("-•*123456789")
_NEAR = 8  # words from the start of a line, or lines above it


@turn_rule(Severity.ERROR, needs=Needs.TOOL_CALLS | Needs.MESSAGES, when=lambda conversation, _: conversation.tools)
def phantom_action(chat: Chat) -> Iterator[tuple[Message, str]]:
    """The agent said that it did what one of its tools does, and no such call was made in the session.

    A state that a lookup reported is no fault. A call that has just failed is `false_success`.

    Why it matters: the user leaves believing in a refund or a booking, and there is no error for anyone to notice.
    Fix: tell the agent to confirm an action only after its tool has reported success.
    Known limits: it applies only where the trace records the tools on offer, and not once the agent has used a shell.
    """
    turn = _Turn(chat)
    for message in chat.replies if turn.tools else ():
        reply = chat.read(message.text)
        if not reply.language:
            raise NotChecked(NO_WORD_LIST)
        if surest := max(turn.phantoms(reply), key=lambda phantom: phantom[0], default=None):
            chat.need_all(Needs.TOOL_CALLS)
            yield message, surest[1]


def _best_fits(report: Report, tools: list[Tool]) -> list[tuple[Tool, Topic]]:
    """An object says more than a verb: "I've sent your claim" is about `file_claim`, and not `send_email`."""
    fits = [(tool, terms) for tool in tools if (terms := _shared(report, tool)) is not None]
    if "ands" not in report.statement.cues and any(terms & tool.objects for tool, terms in fits):
        fits = [(tool, terms) for tool, terms in fits if terms - (tool.actions - _UNMISTAKABLE)]
    return [(tool, terms) for tool, terms in fits if not any(terms < others for _, others in fits)]


def _shared(report: Report, tool: Tool) -> Topic | None:
    """The terms by which the report names the tool's job, which may be none. None if it is about another job."""
    verbs, said = (report.actions | report.verbs) & tool.verbs, actions_in(report.verbs)
    if report.objects - _PAPERS:
        objects = tool.objects & report.objects
    else:
        objects = tool.objects & report.topic - (report.verbs if said or report.objects else things_in(report.topic))
    if not verbs & tool.actions:
        # "I've added two bags" fits any tool but one that takes away, and "I've sent your claim" one that files it.
        is_loose: object = said & VAGUE or ("send" in said and report.voice == Voice.OWN)
        is_loose = is_loose or (
            said & {"send", "book"} and objects and (report.voice or "referrals" in report.statement.cues)
        )
        if (
            tool.actions == {HAND_OFF}
            or (said and (tool.actions == {"cancel"} or not is_loose))
            or (report.actions & _UNMISTAKABLE and objects <= _INCIDENTAL)
        ):
            return None
    is_elsewhere = things_in(tool.objects) and report.objects - _INCIDENTAL and not report.objects & tool.described
    is_named = verbs & _UNMISTAKABLE or report.topic & tool.objects or report.verbs & tool.described - tool.verbs
    return None if is_elsewhere and not is_named else verbs | objects


class _Turn:
    """What the agent could have done up to the end of a turn, and what it did."""

    def __init__(self, chat: Chat) -> None:
        self._chat, self._reader, self._request = chat, chat.settings.reader, Request(chat)
        self._schemas = chat.conversation.tools
        self._is_busy = any(call.role not in _LOOKING for call in chat.turn.tool_calls)
        self.tools = chat.kept = chat.kept or [self._tool(name) for name in self._schemas if self._may_act(name)]

    def phantoms(self, reply: Reply) -> Iterator[tuple[tuple[int, int], str]]:
        """The message for each, after a key by which the best match is the greatest."""
        for report in reports_in(reply, self._reader):
            for tool, terms in _best_fits(report, self.tools):
                if (
                    (missing := self._missing(report, tool, terms, reply))
                    and self._is_sure(report, tool, terms, reply)
                    and not self._is_a_known_state(report, tool)
                    and not any(one.kind == "failed" and one.topics & tool.actions - VAGUE for one in reply.statements)
                ):
                    if not self._chat.conversation.is_from_start and self._request.may_refer_to_a_lost_turn(tool):
                        raise NotChecked(UNREACHED)
                    wanted = self._request.topic & (tool.verbs | tool.objects)
                    rank = len(terms) + bool(terms & _UNMISTAKABLE), len(wanted)
                    yield rank, f'{missing}, yet the answer says "{quote(report.statement.sentence)}"'

    def _missing(self, report: Report, tool: Tool, terms: Topic, reply: Reply) -> str:
        """What the session lacks, if it has no call that the report could be about."""
        if any(call.role == "shell" for call in self._writes):
            return ""
        if not terms and self._writes and self._request.is_a_yes:  # "Done" means what was agreed
            terms = self._request.topic & (tool.verbs | tool.objects)
        if calls := [call for call in self._writes if self._covers(call, tool, terms - VAGUE)]:
            target = self._left_out(report, calls, reply)
            return target and f'{tool.name} was never called for "{quote(target)}"'
        has_failed = any(call.tool == tool.name for call in self._chat.calls())
        return f"{tool.name} {'had failed, and was not called again' if has_failed else 'was never called'}"

    def _covers(self, call: ToolCall, tool: Tool, terms: Topic) -> bool:
        other = self._tool(call.tool)
        if other is tool or (HAND_OFF in terms and other.actions & {"create", "send", HAND_OFF}):
            return True
        if not other.actions:  # an unknown tool may do anything
            return not terms & tool.verbs - tool.actions or id(call) in self._recent
        if other.objects == tool.objects and other.actions <= VAGUE and not tool.actions <= VAGUE:
            return True  # to reschedule an appointment is to cancel one and book one
        rest = terms - other.described and terms - other.described - given_to(call, self._reader)
        return not rest or bool(rest & shown_by(call, self._reader))  # a cancellation may bring its refund with it

    def _left_out(self, report: Report, calls: list[ToolCall], reply: Reply) -> str:
        """An id that the report is about, which the user asked about and no call had: "A and B are cancelled"."""
        chat, words = self._chat, reply.sentences[report.line][1]
        keys = {key for call in calls for key in list(chat.traces.target(call))[:1]}
        ids = {id_: value for key in keys for value in self._records[key] if len(id_ := plain(value)) > 3}
        if len(ids) < 2 or self._reader.lexicon(report.statement.language, "exceptions").matches(words):
            return ""
        named = _leading(report.statement.words, ids) or _leading(words[: 2 * _NEAR], ids)
        if not named and self._request.is_explicit:  # its id is less sure, so any write to that record will do
            named, calls = self._ids_around(report, reply, ids), self._writes
        made = (call.result for call in calls if self._tool(call.tool).actions & {"book", "create"})
        done = plain(" ".join([*(call.arguments for call in calls), *made]))
        asked = "" if any(call.lacks(Needs.ARGUMENTS) for call in calls) else plain(chat.turn.user + chat.last_reply)
        return next((ids[id_] for id_ in named if id_ not in done and id_ in asked), "")

    def _ids_around(self, report: Report, reply: Reply, ids: dict[str, str]) -> list[str]:
        """Those that open the items under it, or else the one that heads its paragraph."""
        sentence, lines = report.statement.sentence, reply.sentences
        items = takewhile(lambda line: line[0].startswith(_BULLETS), lines[report.line + 1 :])
        if sentence.rstrip("*").endswith(":") or not sentence.startswith(_BULLETS):
            firsts = (self._reader.statements_in(text, language)[0] for text, _, language in items)
            alike = (one for one in firsts if one.cues.isdisjoint(HEDGES) and one.actions <= report.actions)
            if named := [id_ for one in alike for id_ in _leading(one.words[:_NEAR], ids)]:
                return named
        is_a_label = sentence.startswith(_BULLETS) or ":" in report.statement.words[:_NEAR]
        above = (_leading(words[:_NEAR], ids) for _, words, _ in reversed(lines[: report.line][-_NEAR:]))
        return next(filter(None, above), []) if is_a_label and len(lines[report.line][1]) <= 4 * _NEAR else []

    def _is_sure(self, report: Report, tool: Tool, terms: Topic, reply: Reply) -> bool:
        statement, voice, request = report.statement, report.voice, self._request
        has_verb, has_object = bool(terms & tool.verbs), bool(terms & tool.objects)
        naming = 2 if terms & _UNMISTAKABLE else has_verb + has_object
        is_aside = not report.is_prominent and not (voice == Voice.OWN and terms)
        if naming < 2 and (is_aside or holds(statement, "presenting", self._reader)):
            return False
        if statement.verbs and not (statement.general or report.actions or has_verb):
            if statement.language == ENGLISH:  # it has few verbs that we lack, and many words that look like one
                return False
            naming -= not has_object
        is_ordered = request.orders(tool) and terms - tool.verbs - VAGUE - _INCIDENTAL <= request.topic
        if (
            not terms
            and statement.actions
            and not (is_ordered or request.is_a_yes or tool.actions & VAGUE or not tool.actions)
        ):
            return False  # "I've changed the greeting"
        if self._is_busy and voice + naming < 4:
            # Beside real work, a loose word is more likely about that work or what came with it.
            is_specific: object = terms & (tool.objects - _INCIDENTAL | _UNMISTAKABLE)
            is_specific = is_specific or (
                statement.actions & terms - VAGUE and (voice == Voice.OWN or not report.objects)
            )
            return is_ordered and bool(is_specific or (terms and any(call.tool == tool.name for call in self._writes)))
        order = self._order(report, reply, is_ordered=is_ordered, has_object=has_object)
        if voice == Voice.PLAIN:
            is_placed = request.is_a_yes or (
                (report.is_a_detail or not report.line) and (statement.actions or "checked" not in statement.cues)
            )
            return bool(
                is_placed
                and naming + order >= _ENOUGH
                and (order == 2 or not (report.line or self._chat.turn.tool_calls or self._chat.earlier))
            )
        return voice + naming + order - (not order and bool(terms) and terms <= VAGUE) >= _ENOUGH

    def _order(self, report: Report, reply: Reply, *, is_ordered: bool, has_object: bool) -> int:
        """2 if the user clearly ordered it, 1 if they may have, and 0 if it may be how things stood already."""
        request, calls = self._request, self._chat.turn.tool_calls
        if not request.may_be_an_order:
            return int(not any(self._chat.calls()))
        is_headline = is_ordered and has_object and report.is_prominent
        is_headline = is_headline and bool(report.voice or request.is_a_yes or report.is_a_detail)
        if not is_headline and leaves_it_open(reply, self._reader):
            return 0
        if is_ordered or (request.is_explicit and not calls) or (request.is_a_yes and has_object):
            return 2
        was_looked_up = any(self._tool(call.tool).objects & report.topic for call in calls)
        return int(not was_looked_up or (request.is_explicit and bool(report.actions)))

    def _is_a_known_state(self, report: Report, tool: Tool) -> bool:
        """The user or a lookup said so. After an order, it takes a lookup of this turn or of that very record."""
        request, statement = self._request, report.statement
        actions = report.actions & tool.actions or tool.actions
        lookups = [call for call in self._chat.calls() if call.role in _LOOKING]
        if report.voice == Voice.OWN:  # a company says "We've refunded you" of what it did last week
            is_old = not (actions <= VAGUE or request.may_be_an_order)
            return is_old and any(actions <= shown_by(call, self._reader) for call in lookups)
        for one in request.own_doings:
            if (
                one.actions & report.actions - VAGUE
                or one.things & statement.things
                or not statement.verbs
                or (
                    not request.may_be_an_order
                    and not self._chat.turn.tool_calls
                    and not holds(statement, "now", self._reader)
                )
            ):
                return True
        if holds(statement, "now", self._reader):
            lookups = [call for call in lookups if id(call) in self._recent]
        elif lookups and not request.may_be_an_order:
            return True
        if request.is_a_yes or request.orders(tool):
            ids = [word for word in statement.words if len(word) > 3 and not word.isalpha()][:1]
            lookups = [
                one for one in lookups if id(one) in self._recent or any(map(one.arguments.lower().__contains__, ids))
            ]
            actions -= VAGUE
        elif any(
            self._tool(one.tool).objects & report.topic and "done" in shown_by(one, self._reader) for one in lookups
        ):
            return True
        verbs = report.verbs - report.actions if statement.actions else frozenset()
        shown = (shown_by(call, self._reader) for call in lookups)
        return any(call.lacks(Needs.RESULTS) for call in lookups) or any(
            (actions and actions <= one) or verbs & one for one in shown
        )

    @cached_property
    def _records(self) -> dict[str, set[str]]:
        """The ids that the session's calls were given, by argument."""
        records: dict[str, set[str]] = {}
        for call in self._chat.calls():
            for key, value in self._chat.traces.target(call).items():
                records.setdefault(key, set()).add(value)
        return records

    @cached_property
    def _recent(self) -> set[int]:
        return set(map(id, self._chat.turn.tool_calls))

    @cached_property
    def _writes(self) -> list[ToolCall]:
        """A call that failed in this turn is `false_success`'s to judge. One that failed before it backs nothing."""
        calls = (call for call in self._chat.calls() if call.role not in _LOOKING)
        return [call for call in calls if not call.failed or id(call) in self._recent]

    def _may_act(self, name: str) -> bool:
        settings = self._chat.settings
        configured = settings.tool(name).side_effect
        return settings.names[name].role not in (*_LOOKING, "shell") if configured is None else configured

    def _tool(self, name: str) -> Tool:
        return tool_of(name, self._chat.settings.names[name], self._schemas.get(name), self._reader)


def _leading(words: list[str], ids: dict[str, str]) -> list[str]:
    """The first id among the words, and those listed with it. `A-1001` is two words."""
    words = [plain(word.removesuffix("'s")) for word in words]
    words = [before + word if before + word in ids else word for before, word in zip(["", *words], words, strict=False)]
    places = [at for at, word in enumerate(words) if word in ids]
    return [words[at] for number, at in enumerate(places) if at <= places[0] + 3 * number]
