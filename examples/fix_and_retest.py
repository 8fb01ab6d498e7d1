"""From a failure in production to a test that shows it fixed.

It sends a small scripted agent's traces to the Phoenix that PHOENIX_ENDPOINT names, collects the flagged ones in a
dataset, and runs two experiments on that: the agent as it was, and with a fix. Put your own agent in place of `refund`.

    python examples/fix_and_retest.py [PROJECT]
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import mean
from typing import Any

from openinference.semconv.resource import ResourceAttributes
from openinference.semconv.trace import SpanAttributes
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Tracer
from phoenix.client import Client
from phoenix.client.utils.config import get_base_url, get_env_client_headers

from phoenix_trace_evals import PhoenixError, as_evaluator, dataset, evaluate, read

RULE = "false_success"
TICKETS = [f"Please refund order {order}, and tell me at sam@example.org." for order in range(101, 105)]
KIND, INPUT, OUTPUT = SpanAttributes.OPENINFERENCE_SPAN_KIND, SpanAttributes.INPUT_VALUE, SpanAttributes.OUTPUT_VALUE


def refund(tracer: Tracer, ticket: str, *, retries: int) -> str:
    """The agent. The payment gateway times out on the first try for every odd order."""
    order = int(ticket.split()[3].rstrip(","))
    with tracer.start_as_current_span("agent", attributes={KIND: "AGENT", INPUT: ticket}) as root:
        for attempt in range(1 + retries):
            arguments = json.dumps({"order_id": order})
            with tracer.start_as_current_span("issue_refund", attributes={KIND: "TOOL", INPUT: arguments}) as call:
                timed_out = order % 2 and not attempt
                call.set_attribute(OUTPUT, "Error: the gateway timed out" if timed_out else '{"status": "refunded"}')
            if not timed_out:
                break
        root.set_attribute(OUTPUT, answer := "Your refund has been issued.")
    return answer


def wait_for_traces(project: str) -> None:
    """Phoenix stores spans a moment after it accepts them."""
    for _ in range(120):
        try:
            if len(evaluate(read(project=project), select=RULE).traces) >= len(TICKETS):
                return
        except PhoenixError:  # the project is not there yet
            pass
        time.sleep(0.5)
    sys.exit(f"the traces did not arrive in {project}")


def main(project: str = "refunds") -> None:
    client = Client()
    provider = TracerProvider(resource=Resource({ResourceAttributes.PROJECT_NAME: project}))
    exporter = OTLPSpanExporter(f"{str(get_base_url()).rstrip('/')}/v1/traces", headers=get_env_client_headers())
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("refunds")

    # 1. In production, the agent never retries.
    for ticket in TICKETS:
        refund(tracer, ticket, retries=0)
    provider.force_flush()
    wait_for_traces(project)

    # 2. The flagged traces become a dataset, as with `trace-evals dataset`.
    print(dataset(project, name=f"{project}-failures", rules=RULE))
    failures = client.datasets.get_dataset(dataset=f"{project}-failures")

    # 3. Each version of the agent runs on it.
    def agent_with(retries: int) -> Callable[[dict[str, Any]], str]:
        return lambda input: refund(tracer, input["task"], retries=retries)

    experiments = {
        name: client.experiments.run_experiment(
            dataset=failures, task=agent_with(retries), experiment_name=name, print_summary=False
        )
        for name, retries in (("before", 0), ("after", 1))
    }
    provider.shutdown()

    # 4. The rule that found the fault scores the new traces. A hit is 1, so lower is better.
    rates = {}
    for name, experiment in experiments.items():
        scored = client.experiments.evaluate_experiment(
            experiment=experiment, evaluators=[as_evaluator(RULE)], print_summary=False
        )
        rates[name] = mean(run.result["score"] for run in scored["evaluation_runs"])
    print(f"{RULE}: {rates['before']:.0%} before the fix, {rates['after']:.0%} after")


if __name__ == "__main__":
    main(*sys.argv[1:2])
