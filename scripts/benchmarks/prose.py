"""Made-up traces that are mostly prose. Its sentences are drawn from Python's own manual, to read as real text does."""

import json
import random
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cache
from pydoc_data.topics import topics
from typing import Any

from .workload import Load, Run, Span, identified, runs, starts


def long_answers(load: Load, seed: str) -> Iterator[Run]:
    """The usual traces, each ending in an answer of 600 words."""
    luck = random.Random(seed)
    for run in runs(load, seed):
        *_, last, root = (span.attributes for span in run.spans)
        reply = last["llm"]["output_messages"][0]["message"]
        reply["content"] = root["output"]["value"] = f"{reply['content']} {_prose(luck, 570)}"
        last["output"]["value"] = json.dumps({"choices": [{"message": reply}]})
        yield run


def searches(load: Load, seed: str) -> Iterator[Run]:
    """A question answered from four retrieved documents, in four spans and with no tool."""
    luck = random.Random(seed)
    return (_search(luck, start) for start in starts(load))


def _search(luck: random.Random, start: datetime) -> Run:
    question, answer = {"value": _prose(luck, 10)}, {"value": _prose(luck, 120)}
    scores = sorted((luck.uniform(0.1, 0.9) for _ in range(4)), reverse=True)
    documents = [{"id": f"doc-{luck.randrange(9999)}", "content": _prose(luck, 100), "score": one} for one in scores]
    context = "\n".join(str(document["content"]) for document in documents)
    llm = {
        "model_name": "model-a",
        "input_messages": [_message("system", context), _message("user", question["value"])],
        "output_messages": [_message("assistant", answer["value"])],
        "token_count": {"prompt": len(context) // 4, "completion": len(answer["value"]) // 4},
    }
    found = {"documents": [{"document": document} for document in documents]}
    embedded, retrieved, end = (start + timedelta(seconds=seconds) for seconds in (0.1, 0.3, luck.uniform(1, 4)))
    spans = [
        Span("embed", "EMBEDDING", start, embedded, {"input": question}),
        Span("retrieve", "RETRIEVER", embedded, retrieved, {"input": question, "retrieval": found}),
        Span("chat", "LLM", retrieved, end, {"llm": llm, "output": answer}),
        Span("query", "CHAIN", start, end, {"input": question, "output": answer}),
    ]
    return identified(Run(f"{luck.getrandbits(128):032x}", spans), luck)


def _message(role: str, content: str) -> dict[str, Any]:
    return {"message": {"role": role, "content": content}}


def _prose(luck: random.Random, words: int) -> str:
    sentences = []
    while words > 0:
        sentences.append(sentence := luck.choice(_sentences()))
        words -= len(sentence.split())
    return " ".join(sentences)


@cache
def _sentences() -> list[str]:
    return re.findall(r"(?<=\. )[A-Z][\w ,;:()\"’'-]{30,250}\.(?= )", " ".join(" ".join(topics.values()).split()))
