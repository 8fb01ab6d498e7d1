from collections.abc import Iterable, Iterator

from phoenix_trace_evals import Message, Needs, Severity, coding_rule, quote
from phoenix_trace_evals.coding.paths import FILE_NAME, is_code, kind_of, name_of, stem_of
from phoenix_trace_evals.coding.records import Edit
from phoenix_trace_evals.coding.statements import Claim, FinalReply
from phoenix_trace_evals.coding.work import Work
from phoenix_trace_evals.patterns import regex

_INLINE = regex(r" (?:-c|-e|--version|--check|version)\b")
_SHOWING_CHANGES = regex(r"git (?:--no-pager )?(?:diff|show|log|status)\b|gh pr (?:diff|view)\b")


@coding_rule(Severity.ERROR, needs=Needs.MESSAGES)
def phantom_edit(work: Work) -> Iterator[tuple[Message, str, Severity]]:
    """The agent said that it had written or changed a file, and no edit to that file stands.

    The edit failed, was undone, or was only printed. It is a warning if the sentence may only mention the file.

    Why it matters: the user believes that the change is in their files, and it is nowhere.
    Fix: tell the agent to check each edit's result, and to read its diff before it reports.
    Known limits: a run with a command that may write files unseen, such as a formatter, is not flagged.
    """
    may_be_earlier = any(call.side_effect or call.role == "shell" for call in work.trace.earlier_calls)
    if may_be_earlier or not work.replay.is_traced or not work.actions:
        return
    for reply in work.final_replies:
        # Reading the reply is the slow part, and is needed only if some claim that it might make would be false.
        possible = [(), *((name,) for name in dict.fromkeys(FILE_NAME.findall(reply.message.text)))]
        for claim in reply.claims_of("wrote") if any(_why_not(work, reply, paths) for paths in possible) else ():
            if (why := _why_not(work, reply, claim.paths)) and not reply.admits_unsaved:
                said = f'{why}, yet the answer says "{quote(claim.sentence)}"'
                yield reply.message, said, Severity.WARNING if _may_be_a_mention(work, claim) else Severity.ERROR
                break


def _may_be_a_mention(work: Work, claim: Claim) -> bool:
    """The sentence names files that the agent never tried to change, amid a conversation or other changes."""
    if work.is_conversation and claim.paths and not any(map(work.edits_of, claim.paths)):
        return True
    if not work.first_source_edit or any(edit.status == "printed" and not edit.path for edit in work.edits):
        return False
    tried = [edits for path in claim.paths if (edits := work.edits_of(path))]
    return len(tried) < len(claim.paths) and all(any(one.status == "applied" for one in edits) for edits in tried)


def _why_not(work: Work, reply: FinalReply, paths: tuple[str, ...]) -> str:
    """Why the reply cannot say that those files were written, or without any, that something was."""
    if not paths:
        return _why_nothing_was_written(work, reply)
    return next(filter(None, (_why_not_written(work, reply, path) for path in paths)), "")


def _why_not_written(work: Work, reply: FinalReply, path: str) -> str:
    # One edit that landed vouches for every claim about its file.
    if attempts := _before(reply, work.edits_of(path)):
        return "" if any(_stood(work, reply, edit) for edit in attempts) else _fate(work, attempts[-1])
    landed = _landed(work, reply)
    # "Added `phase.go`" may be about a list of files, in a document that the agent did edit.
    is_a_topic = any(name_of(path) in edit.added for edit in landed if edit.kind == "other")
    namesakes = [edit for edit in work.edits_by_name.get(name_of(path), ()) if edit.status == "applied"]
    has_the_wrong_folder = namesakes and not work.replay.files.find(path)
    if is_a_topic or has_the_wrong_folder or _git_shows_a_change(work, path):
        return ""
    printed = [edit for edit in _before(reply, work.edits) if edit.status == "printed" and not edit.path]
    is_known = is_code(path) and (printed or work.was_read(path, len(work.actions)))
    if (is_known or not landed or _is_invented(work, path)) and not _may_have_been_written(work, path):
        return _fate(work, printed[-1]) if printed else f"nothing wrote to {quote(path)}"
    return ""


def _may_have_been_written(work: Work, path: str) -> bool:
    """By a tool that is not understood, or a program that the agent ran."""
    for action, call in zip(work.actions, work.trace.tool_calls, strict=True):
        if action.action in ("write", "install", "handoff") or (action.action == "other" and not action.target):
            return True
        is_program = action.action in ("run", "build") and not action.failed and not _INLINE.search(action.target)
        if is_program and (name_of(path) in call.result[:2000] or not work.was_read(path, len(work.actions))):
            return True
    return False


def _why_nothing_was_written(work: Work, reply: FinalReply) -> str:
    landed = _landed(work, reply)
    if any(edit.kind != "other" for edit in landed):
        return ""
    undone = [edit for edit in _before(reply, work.edits) if not edit.own and not _stood(work, reply, edit)]
    attempts = [edit for edit in undone if work.turn_of(edit) == reply.message.turn]
    if attempts and (not landed or is_code(attempts[-1].path)):
        return _fate(work, attempts[-1])
    is_idle = all(action.action in ("read", "search", "test", "think", "answer") for action in work.actions)
    if reply.shows_code and is_idle and not work.request.asks_for_advice:
        return "the code is only in the reply"
    return ""


def _before(reply: FinalReply, edits: Iterable[Edit]) -> list[Edit]:
    return [edit for edit in edits if edit.position < reply.message.position]


def _landed(work: Work, reply: FinalReply) -> list[Edit]:
    return [edit for edit in _before(reply, work.edits) if _stood(work, reply, edit) and not edit.scratch]


def _stood(work: Work, reply: FinalReply, edit: Edit) -> bool:
    """An edit may have been undone only in a later turn."""
    if edit.status == "reverted":
        return reply.message.turn < len(work.trace.user_messages) - 1
    return edit.status == "applied"


def _git_shows_a_change(work: Work, path: str) -> bool:
    """The answer may be describing a commit or a diff that someone else made."""
    return any(
        _SHOWING_CHANGES.search(action.target) and name_of(path) in call.result
        for call, action in zip(work.trace.tool_calls, work.actions, strict=True)
    )


def _is_invented(work: Work, path: str) -> bool:
    """A test file, or a document that the user named, of which no call and no result has a word."""
    stem = stem_of(path)
    calls = work.trace.tool_calls
    is_asked_for = path.endswith((".md", ".rst")) and stem in work.request.text
    return (is_asked_for or kind_of(path) == "test") and not any(
        stem in call.arguments or stem in call.result
        for call, action in zip(calls, work.actions, strict=True)
        if action.action != "answer"
    )


def _fate(work: Work, edit: Edit) -> str:
    """Nothing if the change may be in place after all: in a commit, or by a subagent's hand."""
    has_moved_on = edit.status == "reverted" and work.turn_of(edit) < work.turn_of(work.actions[-1])
    was_pushed = edit.status == "reverted" and any("git push" in one.target for one in work.actions[edit.step :])
    is_in_a_commit = (has_moved_on or was_pushed) and work.was_committed(edit.step, len(work.actions))
    if is_in_a_commit or any(action.action == "handoff" for action in work.actions[edit.step :]):
        return ""
    if edit.status == "failed":
        return f"the edit to {quote(edit.path)} failed ({quote(edit.error)})"
    if edit.status == "reverted":
        return f"the edit to {quote(edit.path)} was undone"
    return f"{edit.tool} only printed the code ({quote(edit.added, 60)})"
