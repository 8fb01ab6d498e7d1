"""The judge's estimate and results, as people read them."""

from collections.abc import Iterator

from ...engine.report import Report
from ...engine.verdict import PASS
from ...output.console import show, show_document, tell
from ...output.document import Block, Document, Entry, Link, Section, Text, at_most, bold, dim, joined, level
from ...output.text import dollars, phoenix_link, places_of, plural
from .results import UNJUDGED, Estimate, Judgement, Judgements

_MOST_SHOWN = 20


def estimate_lines(estimate: Estimate) -> Iterator[str]:
    chosen = f"{plural(estimate.traces, 'trace')} ({estimate.flagged:,} flagged by rules, "
    chosen += f"{estimate.unhappy:,} with an unhappy user, " if estimate.unhappy else ""
    chosen += f"{estimate.traces - estimate.flagged - estimate.unhappy:,} from the sample)"
    cached = f"; {estimate.cached:,} answered before" if estimate.cached else ""
    sending = f"{plural(estimate.requests, 'request')} to {estimate.model} at {estimate.endpoint}{cached}"
    yield f"Judge: {chosen}. Expect {sending}."
    if estimate.requests:
        price = f"at ${estimate.price:g} a million"
        yield f"Expected cost: {dollars(estimate.cost)}, for about {estimate.tokens:,} tokens {price}."
    if estimate.over_budget:
        budget = f"The budget (${estimate.budget:g}, {plural(estimate.max_requests, 'request')})"
        more = f"{plural(estimate.over_budget_requests, 'more request')} and {dollars(estimate.over_budget_cost)}"
        left = plural(estimate.over_budget, "trace")
        yield f"{budget} leaves {left} unjudged, which would take {more}. See --judge-budget and judge.max_requests."


def total_lines(judged: Judgements) -> Iterator[str]:
    for why, count in judged.gaps.items():
        yield f"not judged in full: {plural(count, 'trace')} ({why})"
    yield from (f"note: {note}" for note in judged.notes)
    tiers = ", ".join(f"{count:,} {tier}" for tier, count in judged.tiers.items()) or "no trace to judge"
    usage = judged.usage
    yield f"Judge: {tiers}; {plural(usage.requests, 'request')}, {usage.tokens:,} tokens, {dollars(usage.cost)}"


def judged_document(judged: Judgements, report: Report | None, phoenix_url: str | None) -> Document:
    """The traces that did not pass, and then where the judge and the rules differ."""
    places = {} if report is None else places_of(report.traces, [one.trace_id for one in judged.each])

    def title(trace_id: str) -> Text:
        return joined(" ", [bold(places[trace_id]) if places.get(trace_id) else None, dim(f"trace {trace_id}")])

    def entry(one: Judgement) -> Entry:
        lines: list[Block] = [*one.explanation.splitlines()]
        if one.steps:
            lines.append(f"Path: {one.path}" + (f" (weakest step: {one.weakest_step})" if one.weakest_step else ""))
        if phoenix_url:
            lines.append(Link(phoenix_link(phoenix_url, "traces", one.trace_id), "Open in Phoenix"))
        return Entry(("judge: ", level(one.tier), " ", title(one.trace_id)), lines)

    shown = [one for one in judged.each if one.tier not in (PASS, UNJUDGED) or len(judged.each) == 1]
    blocks = at_most(_MOST_SHOWN, list(map(entry, shown)), "trace")
    differing: list[Block] = [
        ("rules ", level(verdict), f" ({', '.join(rules)})" * bool(rules), ", judge ", level(tier), ": ", title(key))
        for key, verdict, rules, tier, _ in judged.disagreements.itertuples(index=False)
    ]
    if differing:
        heading = "The judge and the rules disagree. The rules' findings stand."
        blocks.append(Section(heading, at_most(_MOST_SHOWN, differing, "disagreement")))
    *caveats, totals = total_lines(judged)
    return Document(totals, [*blocks, *caveats])


def show_judged(judged: Judgements, report: Report | None, phoenix_url: str | None) -> None:
    show("")
    show_document(judged_document(judged, report, phoenix_url))


def tell_totals(judged: Judgements) -> None:
    for line in total_lines(judged):
        tell(line)
