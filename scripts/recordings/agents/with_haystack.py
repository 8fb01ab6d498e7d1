"""A Haystack agent, with OpenInference's instrumentor."""

# mypy: ignore-errors

import shop
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import Tool
from haystack.tracing import OpenTelemetryTracer, enable_tracing
from openinference.instrumentation.haystack import HaystackInstrumentor
from opentelemetry import trace

shop.export_spans()
enable_tracing(OpenTelemetryTracer(trace.get_tracer("haystack")))
HaystackInstrumentor().instrument()
tool = Tool(**shop.TOOL, function=shop.cancel_order)
agent = Agent(chat_generator=OpenAIChatGenerator(model=shop.MODEL), tools=[tool], system_prompt=shop.INSTRUCTIONS)
agent.run(messages=[ChatMessage.from_user(shop.TASK)])
