"""The one reader of what agents and users say: text in, statements out."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import pairwise

from msgspec.structs import replace

from .detection import Detector
from .figures import Figures
from .phrase_search import Found, Lexicon, TextIndex
from .statements import HEDGES, Statement, is_past, read_clause
from .text import PAUSES, message_tokens, sentences, without_quotations
from .vocabulary import ENGLISH, OTHER, Vocabulary

# The entries by which a clause is read. Those for tools' results and users' requests are scanned apart from these.
_CUES = (
    *("own", "just", "auxiliaries", "articles", "past", "done", "done_markers", "implied", "not_actions"),
    *("negations", "failing", "limits", "trouble", "apologies", "unchanged", "outstanding", "systems", "harmless"),
    *("modals", "promises", "requests", "conditions", "hearsay", "earlier", "already", "retries", "totals", "others"),
    *("joins", "ands", "question_words", "offers", "alternatives", "referrals", "checked"),
    *("contrasts", "small_print", "delays", "courtesies", "finalities", "begun", "results", "hours", "only"),
    *("errors", "caveats", "regrets", "exceptions", "redness", "doing", "passing", "concerning"),
    *("done:", "words:", "thing:"),
)
# These qualify a phrase without changing what it is: "noch nicht" is `outstanding`, and still a negation.
_LABELS = frozenset({"begun", "results", "outstanding", "hours", "only"})
# A run of words with one of these says something, and is more than a subject, a label or a greeting.
_PREDICATES = HEDGES | {"own", "just", "auxiliaries", "done", "done_markers", "trouble", "conditions", "hearsay"}
_PREDICATES |= {"finalities", "results"}
_MISGIVINGS = HEDGES | {"trouble", "outstanding", "apologies"}
_LIST_ITEM = ("-", "*", "•", "|", *"0123456789")
_QUOTATION_READ = 300
_OPENING = 500  # the characters by which a message's language is told
_MOST_DETAILS = 40
_MOST_HEADINGS = 6
_LONGEST_LABEL = 5  # in words: "Order #W549" under "Your returns are submitted."

NEAR = 3  # statements that are farther apart do not bear on each other, unless they name the same thing
NO_WORD_LIST = "it is in a language that has no word list"

Clause = tuple[list[str], Found]
Heading = tuple[Statement, bool]  # a claim, and whether a list may follow it

_UNREAD = Statement("", [""], OTHER, set())


class Reader:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.lexicon = cache(self._lexicon)
        self.detector = Detector(vocabulary, self.lexicon)
        figures = Figures(vocabulary)
        self.figures, self.in_digits = figures.of, figures.in_digits
        # Several rules read the same reply, and an agent says the same sentences to everyone.
        self.read = lru_cache(maxsize=256)(lambda text: Reply(text, self))
        self.sentence = lru_cache(maxsize=512)(lambda text, usual_language: Sentence(text, usual_language, self))

    def _lexicon(self, language: str, *entries: str) -> Lexicon:
        """Those entries of one language, or else the cues by which its clauses are read."""
        listed = self.vocabulary.of_language(language, *entries or _CUES)
        return Lexicon(listed, frozenset() if entries else _LABELS)


class Sentence:
    def __init__(self, text: str, usual_language: str, reader: Reader) -> None:
        self.text, self.words, self._reader = text, message_tokens(text), reader
        self.language = reader.detector.of_sentence(self.words, usual_language)

    def holds(self, *entries: str) -> bool:
        return self._reader.lexicon(self.language, *entries).matches(self.words)

    @cached_property
    def statements(self) -> list[Statement]:
        """One for each clause. Every reply that has the sentence shares them."""
        reader, words, language = self._reader, self.words, self.language
        verb_last = reader.vocabulary.is_verb_last(language)
        if "," in words and self.holds("subordinators"):
            # German and Russian put a comma before "that", which begins no statement of its own
            opens = reader.lexicon(language, "subordinators").matches
            words = [word for at, word in enumerate(words) if word != "," or not opens(words[at + 1 : at + 2])]
        clauses = list(_clauses(words, reader.lexicon(language).scan(words), verb_last=verb_last)) if words else []
        asks_from = _first_question(self.text, clauses, verb_last=verb_last)
        statements: list[Statement] = []
        ends_in_a_but = False
        for number, (part, cued) in enumerate(clauses):
            cues = _inherited(statements[-1], cued) if statements else set()
            statement = Statement(self.text, part, language, cues | {"questions"} if number >= asks_from else cues)
            # In Japanese and Korean, a "but" ends the clause before its own.
            buts = {_closes(part, end) for _, end, tags in cued if "contrasts" in tags}
            statement.is_a_contrast, ends_in_a_but = ends_in_a_but or False in buts, True in buts
            read_clause(statement, cued, verb_last=verb_last)
            if statement.kind != "done" and not _MISGIVINGS.isdisjoint(statement.cues):
                statement.other_words = _other_words(part, cued, reader.detector.common_in(language))
            if statements and "conditions" in statement.cues and _is_a_rule(statements[-1]):
                statements[-1].kind = "other"
            statements.append(statement)
        return statements


class Reply:
    """A message. It is read only as far as it is asked. Each of the writer's own sentences is a line."""

    def __init__(self, text: str, reader: Reader) -> None:
        self.text, self.reader = text, reader
        self._read: dict[int, Sentence] = {}

    @cached_property
    def language(self) -> str:
        """The code of its language's file, or "" if there is none."""
        return "" if self._language == OTHER else self._language

    @cached_property
    def is_understood(self) -> bool:
        """No sentence of it is in a language that we lack."""
        return bool(self.language) and all(sentence.language != OTHER for sentence in self.sentences)

    def sentence(self, line: int) -> Sentence:
        if line not in self._read:
            self._read[line] = self.reader.sentence(self.lines[line], self._language)
        return self._read[line]

    @property
    def sentences(self) -> Iterator[Sentence]:
        return (sentence for sentence in map(self.sentence, range(len(self.lines))) if sentence.words)

    @cached_property
    def statements(self) -> list[Statement]:
        return self.excerpt(range(len(self.lines)))

    def excerpt(self, lines: Iterable[int]) -> list[Statement]:
        """The statements of those lines. Blank ones stand for those left out, so that far things stay apart."""
        statements: list[Statement] = []
        headings: list[Heading] = []
        for previous, line in pairwise([-1, *sorted(lines)]):
            sentence = self.sentence(line)
            if line > previous + 1:
                statements += [_UNREAD] * min(line - previous - 1, NEAR)
                headings = headings if sentence.text.startswith(_LIST_ITEM) else []
            # A claim is about to be given this reply's details.
            if found := [replace(one, details=[]) if one.kind == "done" else one for one in sentence.statements]:
                headings = _headings_after(sentence, found, headings)
                statements += found
        return statements

    def statements_with(self, *entries: str) -> Iterator[Statement]:
        """Those of the sentences that hold a phrase of these entries. The other sentences are not read."""
        return (one for sentence in self.sentences_with(*entries) for one in sentence.statements)

    def holds(self, entry: str) -> bool:
        """One of its own sentences has a phrase of that entry."""
        return any(self.sentences_with(entry))

    def sentences_with(self, *entries: str) -> Iterator[Sentence]:
        return (one for one in map(self.sentence, sorted(self.lines_with(*entries))) if one.holds(*entries))

    def lines_with(self, *entries: str) -> set[int]:
        """The numbers of the lines that may hold a phrase of these entries, in whatever language."""
        return self.reader.vocabulary.lexicon(*entries).may_be_among(self.index)

    @cached_property
    def quoted_cues(self) -> set[str]:
        """What it quotes is not its own statement, but a quoted error is still shown to the user."""
        lexicon = self.reader.lexicon(self._language)
        return {cue for text in self._parts[1] for cue in lexicon.tags(message_tokens(text[:_QUOTATION_READ]))}

    @cached_property
    def lines(self) -> list[str]:
        lines = [""]
        for text in sentences(self._parts[0]):
            if lines[-1][-2:].removesuffix(".").isdecimal() and self._goes_on(lines[-1], text):
                lines[-1] += f" {text}"
            else:
                lines.append(text)
        return lines[1:]

    @cached_property
    def index(self) -> TextIndex:
        return TextIndex(self.lines)

    def _goes_on(self, line: str, following: str) -> bool:
        """A list's number belongs to its item, and so does a day to its month: "am 3. Mai"."""
        if len(line) <= 3 and line.removesuffix(".").isdecimal():
            return True
        months = self.reader.lexicon(self._language, "after_ordinals")
        return line[-2:-1].isdigit() and months.matches(message_tokens(following[:20])[:1])

    @cached_property
    def _parts(self) -> tuple[str, list[str]]:
        return without_quotations(self.text)

    @cached_property
    def _language(self) -> str:
        detector, opening = self.reader.detector, self._parts[0][:_OPENING]
        is_english = detector.is_surely_english(opening.lower().split())
        return ENGLISH if is_english else detector.of_text(message_tokens(opening))


def _other_words(words: list[str], found: Found, common: frozenset[str]) -> float:
    """Where each character is a token, it takes two to make a word."""
    unlisted = words.copy()
    for start, end, _ in reversed(found):
        del unlisted[start:end]
    return sum([1 if word < "\u3040" else 0.5 for word in unlisted if word not in common and word.isalpha()])


def _headings_after(sentence: Sentence, found: list[Statement], headings: list[Heading]) -> list[Heading]:
    """A plain item or label is added to the details of the claims above it. A sentence with a doubt ends those."""
    is_item, is_a_label = sentence.text.startswith(_LIST_ITEM), len(sentence.words) <= _LONGEST_LABEL
    if headings and all(one.kind not in ("asked", "failed") and _MISGIVINGS.isdisjoint(one.cues) for one in found):
        for heading, opens_a_list in headings:
            if (is_a_label or (is_item and opens_a_list)) and len(heading.details) < _MOST_DETAILS:
                heading.details += [one for one in found if one.kind == "other" or is_item]
    elif not is_item:
        headings = []
    opens_a_list = not sentence.text.rstrip("*_").endswith((".", "!", "。", "！"))
    return (headings + [(one, opens_a_list) for one in found if one.kind == "done"])[-_MOST_HEADINGS:]


def _clauses(words: list[str], found: Found, *, verb_last: bool) -> Iterator[Clause]:
    """A sentence is cut at its pauses and conjunctions. A piece that says nothing by itself joins the next."""
    cuts = [] if PAUSES.isdisjoint(words) else [at + 1 for at, word in enumerate(words) if word in PAUSES]
    for at, (start, end, tags) in enumerate(found):
        if "joins" in tags or ("conditions" in tags and not verb_last and words[start] < "\u3040"):
            cuts.append(end if verb_last else start)
        elif "ands" in tags and _begins_a_clause(found, at):
            cuts.append(start)
    if not cuts:
        yield words, found
        return
    begin = first = at = 0
    says_something = False
    for cut in sorted({*cuts, len(words)}):
        while at < len(found) and found[at][0] < cut:
            says_something = says_something or not _PREDICATES.isdisjoint(found[at][2]) or is_past(found[at][2])
            at += 1
        if cut > begin and (says_something or cut == len(words)):
            yield words[begin:cut], [(start - begin, end - begin, tags) for start, end, tags in found[first:at]]
            begin, first, says_something = cut, at, False


def _begins_a_clause(found: Found, at: int) -> bool:
    """The "and" there has a clause after it, unlike that of "will be packed and sent"."""
    following = found[at + 1 : at + 5]
    if all(_PREDICATES.isdisjoint(tags) for _, _, tags in following):
        return False
    return following[0][0] > found[at][1] or not is_past(following[0][2])


def _closes(words: list[str], end: int) -> bool:
    """The phrase that ends there is a particle at the end of its clause."""
    return words[end - 1] >= "\u3040" and PAUSES.issuperset(words[end:])


def _first_question(sentence: str, clauses: list[Clause], *, verb_last: bool) -> int:
    """The clause at which a question begins: in "Done, anything else?" the first is none."""
    has_question_mark = sentence.rstrip("*_\"'”’)").endswith(("?", "？"))
    for number, (words, found) in enumerate(clauses if has_question_mark or verb_last else ()):
        for start, end, tags in found[:1] + found[-1:]:
            if "question_words" in tags and ((has_question_mark and start == 0) or (verb_last and _closes(words, end))):
                return number
    return len(clauses) - has_question_mark


def _inherited(previous: Statement, found: Found) -> set[str]:
    """A condition holds for the rest of its sentence. A hedge holds for a list of verbs."""
    opening = found[0][2] if found and found[0][0] == 0 else frozenset()
    cues = set() if "joins" in opening else previous.cues & {"conditions", "caveats"}
    has_no_subject = all(tags.isdisjoint({"own", "just", "auxiliaries", "done", "joins"}) for _, _, tags in found)
    goes_on = (has_no_subject and previous.words[-1] != ":") or (is_past(opening) and not opening & {"own", "done"})
    if goes_on and previous.kind != "done" and previous.cues & (HEDGES | {"hearsay"}):
        cues.add("modals")
    return cues


def _is_a_rule(before_condition: Statement) -> bool:
    """As in "Refunds are issued once the parcel arrives"."""
    return before_condition.kind == "done" and not before_condition.just_done
