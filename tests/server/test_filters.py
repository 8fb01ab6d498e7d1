"""The manual's filters, typed into a real Phoenix's own page."""

import re
from pathlib import Path

from playwright.sync_api import expect

from phoenix_trace_evals import annotate
from phoenix_trace_evals.testing import agent

MANUAL = Path(__file__).parents[2] / "docs" / "annotating.md"


def test_the_filter_on_findings_shows_the_span_at_fault(project, server, browser, runs):
    looping = agent("Where is my parcel?", start=runs.good().spans().start_time.min())
    for _ in range(6):
        looping.call("track_parcel", parcel=7, result="No record")
    project.put(runs.good(), looping.answer("I cannot tell."))
    annotate(project.name, config={})
    project.skip_on_older_pages()
    (condition,) = re.findall(r"`(annotations\['finding'\].*?)`", MANUAL.read_text())
    key = project.http.get(f"v1/projects/{project.name}").json()["data"]["id"]
    with browser.new_page() as page:
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.goto(f"{server.url}/projects/{key}/spans")
        box = page.locator(".cm-content").first
        expect(box).to_have_text("parent_id is None", timeout=60_000)
        box.click()
        page.keyboard.press("Control+A")
        page.keyboard.insert_text(condition)
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_text([re.compile("^(?!.*agent).*track_parcel")], timeout=30_000)
