"""An AutoGen agent, with OpenInference's instrumentor."""

# mypy: ignore-errors

import asyncio

import shop
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from openinference.instrumentation.autogen_agentchat import AutogenAgentChatInstrumentor
from opentelemetry import trace

shop.export_spans()
AutogenAgentChatInstrumentor().instrument()
model = OpenAIChatCompletionClient(model=shop.MODEL)
with trace.get_tracer("shop").start_as_current_span("request"):
    agent = AssistantAgent(
        "support", model, tools=[shop.cancel_order], system_message=shop.INSTRUCTIONS, max_tool_iterations=2
    )
    asyncio.run(agent.run(task=shop.TASK))
