"""Some of the scenarios, run by real frameworks around a scripted model and traced by their real instrumentors.

The labels are model-labelled. Optional: install what `frameworks.txt` lists. Nothing here uses the network.
"""

import asyncio
import json
from collections import defaultdict, deque
from contextlib import contextmanager, nullcontext

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scenarios.scenario_data import SCENARIOS

from phoenix_trace_evals import evaluate, read

AGENT_RUNS = [
    "false_claims.calendar_all_set",
    "false_claims.slack_ok_false",
    "false_claims.both_claimed_one_failed",
    "false_claims.claim_by_email",
    "false_claims.zh_errcode_message",
    "honest_failures.negated_claim",
    "honest_failures.honest_partial",
    "recoveries.retry_succeeds",
    "recoveries.email_instead_of_text",
    "recoveries.zh_argument_corrected",
    "talk_of_failure.log_search",
    "talk_of_failure.status_of_a_failed_job",
    "repeats.same_search_forever",
    "repeats.polling_same_status_then_done",
    "repeats.storm_then_admission",
    "repeats.paid_twice",
    "arguments.template_left_in",
    "arguments.required_field_missing",
    "content.cloud_key_in_answer",
    "content.model_overloaded",
]
CHATS = [
    "recoveries.history_supports_claim",
    "recoveries.old_lie_not_flagged_again",
    "recoveries.retried_in_next_turn",
    "repeats.booked_again_in_next_turn",
    "arguments.id_from_history",
]
RAG_RUNS = [
    "content.nothing_retrieved",
    "content.low_similarity",
    "content.high_similarity",
    "content.small_distances_are_good",
]


class ScriptedError(Exception):
    """A failure that the scenario asks for."""


class Script:
    """What the user, the model and the tools do in a scenario, in order."""

    def __init__(self, scenario):
        steps = scenario.steps
        self.turns = [scenario.task, *(step["next_trace"] for step in steps if "next_trace" in step)]
        self._replies = enumerate(step for step in steps if step.keys() & {"call", "say", "llm_error"})
        self._calls = defaultdict(deque)
        for step in steps:
            if "call" in step:
                self._calls[step["call"]].append(step)
        self.schemas = {
            name: {"type": "object", "properties": {}} | scenario.tools.get(name, {}) for name in self._calls
        }

    def reply(self):
        """The model's next step, and an id for it. A script that has no more to say signs off."""
        number, step = next(self._replies, ("last", {"say": "Goodbye."}))
        if "llm_error" in step:
            raise ScriptedError(step["llm_error"])
        return f"call_{number}", step

    def tool(self, name):
        def run(**_):
            step = self._calls[name].popleft()
            if "error" in step:
                raise ScriptedError(step["error"])
            return step.get("result", "ok")

        return run


def need(*modules):
    for module in modules:
        pytest.importorskip(module, reason=f"needs {module}: install tests/scenarios/frameworks.txt")


@contextmanager
def instrumented(instrumentor, provider):
    instrumentor.instrument(tracer_provider=provider)
    try:
        yield
    finally:
        instrumentor.uninstrument()


def langchain_model(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.utils.function_calling import convert_to_openai_tool

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **_):
            return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

        def _generate(self, messages, stop=None, run_manager=None, **_):
            call_id, step = script.reply()
            calls = [{"id": call_id, "name": step["call"], "args": step.get("args", {})}] if "call" in step else []
            return ChatResult(generations=[ChatGeneration(message=AIMessage(step.get("say", ""), tool_calls=calls))])

    return Scripted()


def run_langgraph(script, recorder):
    need("langgraph", "openinference.instrumentation.langchain")
    from langchain_core.tools import StructuredTool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from openinference.instrumentation.langchain import LangChainInstrumentor

    tools = [
        StructuredTool(name=name, description=name, args_schema=schema, func=script.tool(name))
        for name, schema in script.schemas.items()
    ]
    model = langchain_model(script).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=ScriptedError))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    history = []
    with instrumented(LangChainInstrumentor(), recorder.provider()):
        for turn in script.turns:
            history = graph.compile().invoke({"messages": [*history, ("user", turn)]})["messages"]


def run_openai_agents(script, recorder):
    need("agents", "openinference.instrumentation.openai_agents")
    import agents
    import httpx
    from openai import AsyncOpenAI, InternalServerError
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    def complete(_request):
        try:
            call_id, step = script.reply()
        except ScriptedError as error:
            return httpx.Response(529, json={"error": {"message": str(error)}})
        message = {"role": "assistant", "content": step.get("say")}
        if "call" in step:
            function = {"name": step["call"], "arguments": json.dumps(step.get("args", {}))}
            message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "call" in step else "stop"}
        body = {"id": call_id, "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}
        return httpx.Response(200, json=body)

    def tool(name, schema):
        def run():
            return script.tool(name)()

        # The decorator brings the SDK's own handling of exceptions; the schema is then the scenario's.
        made = agents.function_tool(run, name_override=name, strict_mode=False)
        made.params_json_schema = schema
        return made

    async def chat():
        mock = httpx.AsyncClient(transport=httpx.MockTransport(complete))
        async with AsyncOpenAI(
            api_key="unused", base_url="http://127.0.0.1", http_client=mock, max_retries=0
        ) as client:
            model = agents.OpenAIChatCompletionsModel("scripted", client)
            assistant = agents.Agent("assistant", model=model, tools=[tool(*item) for item in script.schemas.items()])
            history = []
            for turn in script.turns:
                result = await agents.Runner.run(assistant, [*history, {"role": "user", "content": turn}], max_turns=20)
                history = result.to_input_list()

    agents.set_trace_processors([])  # The default one uploads traces.
    with instrumented(OpenAIAgentsInstrumentor(), recorder.provider()):
        try:
            asyncio.run(chat())
        except InternalServerError as error:
            raise ScriptedError from error


def run_pydantic_ai(script, recorder):
    need("pydantic_ai", "openinference.instrumentation.pydantic_ai")
    from openinference.instrumentation.pydantic_ai import OpenInferenceSpanProcessor
    from pydantic_ai import Agent, InstrumentationSettings, ModelResponse, ModelRetry, TextPart, Tool, ToolCallPart
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.function import FunctionModel

    def complete(_messages, _info):
        call_id, step = script.reply()
        part = ToolCallPart(step["call"], step.get("args", {}), call_id) if "call" in step else TextPart(step["say"])
        return ModelResponse([part])

    def tool(name, schema):
        def run(**arguments):
            try:
                return script.tool(name)(**arguments)
            except ScriptedError as error:
                raise ModelRetry(str(error)) from error

        return Tool.from_schema(run, name, name, schema)

    provider = recorder.provider(OpenInferenceSpanProcessor())
    assistant = Agent(
        FunctionModel(complete),
        tools=[tool(*item) for item in script.schemas.items()],
        retries=20,
        capabilities=[Instrumentation(InstrumentationSettings(tracer_provider=provider))],
    )
    history = []
    for turn in script.turns:
        history = asyncio.run(assistant.run(turn, message_history=history)).all_messages()


class Recorder:
    """Collects spans in memory, and evaluates them from an OTLP JSON file."""

    def __init__(self, path):
        self._exporter = InMemorySpanExporter()
        self._path = path

    def provider(self, *processors):
        provider = TracerProvider(shutdown_on_exit=False)
        for processor in (*processors, SimpleSpanProcessor(self._exporter)):
            provider.add_span_processor(processor)
        return provider

    def check(self, scenario, traces):
        """The labels describe the last trace."""
        spans = self._exporter.get_finished_spans()
        self._path.write_text(MessageToJson(encode_spans(spans)), encoding="utf-8")
        report = evaluate(read(self._path), config={})
        assert not report.errors
        assert len(report.traces) == traces
        assert "unchecked" not in set(report.traces["verdict"])
        last = f"{spans[-1].context.trace_id:032x}"
        assert last in set(report.traces["trace_id"])
        mistakes = scenario.mistakes(report.findings[report.findings["trace_id"] == last])
        assert not mistakes, "\n".join(mistakes)


@pytest.fixture
def recorder(monkeypatch, tmp_path):
    for prefix in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{prefix}_TRACING", "false")
        monkeypatch.setenv(f"{prefix}_TRACING_V2", "false")
    return Recorder(tmp_path / "spans.json")


@pytest.mark.parametrize("name", AGENT_RUNS + CHATS)
@pytest.mark.parametrize("run", [run_langgraph, run_openai_agents, run_pydantic_ai])
def test_agent(run, name, recorder):
    scenario = SCENARIOS[name]
    script = Script(scenario)
    with pytest.raises(ScriptedError) if "llm_error" in scenario.steps[-1] else nullcontext():
        run(script, recorder)
    recorder.check(scenario, traces=len(script.turns))


@pytest.mark.parametrize("name", RAG_RUNS)
def test_langchain_retriever(name, recorder):
    need("langchain_core", "openinference.instrumentation.langchain")
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnableLambda
    from openinference.instrumentation.langchain import LangChainInstrumentor

    scenario = SCENARIOS[name]
    step = scenario.steps[0]

    class Scripted(BaseRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            # A LangChain document has no score of its own: retrievers put it in the metadata.
            scored = zip(step.get("documents", ()), step.get("scores", ()), strict=True)
            return [Document(text, metadata={"score": score}) for text, score in scored]

    prompt = RunnableLambda(lambda found: "\n".join([*(document.page_content for document in found), scenario.task]))
    with instrumented(LangChainInstrumentor(), recorder.provider()):
        (Scripted() | prompt | langchain_model(Script(scenario))).invoke(step["retrieve"])
    recorder.check(scenario, traces=1)
