"""Make tests/conventions/recordings again: real SDKs, from PyPI and npm, around a scripted model on loopback.

python -m scripts.recordings.record --envs /tmp/sdks strands adk

Each agent is asked to cancel an order, and says that it did. In `*_fail` the tool failed, and in `*_clean` it worked.
"""

import argparse
import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict

from .server import TASK, Server

AGENTS = Path(__file__).with_name("agents")
RECORDINGS = Path(__file__).parents[2] / "tests" / "conventions" / "recordings"

_OTEL = "opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
_OTEL_JS = "zod @opentelemetry/api @opentelemetry/sdk-trace-node @opentelemetry/exporter-trace-otlp-proto"
_PACKAGES = {
    "adk": f"google-adk {_OTEL}",
    "ai6": f"ai@6 @ai-sdk/openai@3 {_OTEL_JS}",
    "ai7": f"ai@7 @ai-sdk/openai @ai-sdk/otel {_OTEL_JS}",
    "autogen": f"autogen-agentchat autogen-ext[openai] openinference-instrumentation-autogen-agentchat {_OTEL}",
    "dspy": f"dspy openinference-instrumentation-dspy {_OTEL}",
    "dspy30": f"dspy<3.1 openinference-instrumentation-dspy {_OTEL}",
    "haystack": f"haystack-ai<3 openinference-instrumentation-haystack {_OTEL}",  # which traces nothing of version 3
    "langfuse": "langfuse openai",
    "mastra": "zod @mastra/core @mastra/observability @mastra/arize",
    "mlflow": f"mlflow-tracing openai {_OTEL}",
    "openllmetry": "traceloop-sdk openai httpx",
    "pydantic": f"pydantic-ai-slim[openai] {_OTEL}",
    "responses": f"openai openinference-instrumentation-openai {_OTEL}",
    "strands": f"strands-agents[openai] {_OTEL}",
}


# These also print their messages, in their own SDK's shape, which become a second recording.
_WITH_MESSAGES = ("adk", "responses", "responses-hosted", "strands", "vercel-6")


class Agent(NamedTuple):
    env: str  # a key of _PACKAGES
    program: str
    settings: dict[str, str] = {}


_LATEST_GEN_AI = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
_AGENTS = {
    "adk": Agent("adk", "with_adk.py", {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}),
    "adk-legacy": Agent("adk", "with_adk.py", {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}),
    "adk-no-content": Agent("adk", "with_adk.py"),
    "autogen": Agent("autogen", "with_autogen.py"),
    "dspy": Agent("dspy", "with_dspy.py"),
    "dspy-3.0": Agent("dspy30", "with_dspy.py"),
    "haystack": Agent("haystack", "with_haystack.py"),
    "langfuse": Agent("langfuse", "with_langfuse.py"),
    "mastra": Agent("mastra", "with_mastra.mjs"),
    "mlflow": Agent("mlflow", "with_mlflow.py"),
    "openllmetry": Agent("openllmetry", "with_openllmetry.py"),
    "pydantic-ai": Agent("pydantic", "with_pydantic_ai.py"),
    "responses": Agent("responses", "with_responses.py"),
    "responses-hosted": Agent("responses", "with_responses.py", {"HOSTED": "1"}),
    "strands": Agent("strands", "with_strands.py"),
    "strands-latest": Agent("strands", "with_strands.py", _LATEST_GEN_AI),
    "vercel-6": Agent("ai6", "with_vercel.mjs"),
    "vercel-6-stream": Agent("ai6", "with_vercel.mjs", {"STREAM": "1"}),
    "vercel-7": Agent("ai7", "with_vercel.mjs", {"OTEL_PACKAGE": "1"}),
}
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MASTRA_TELEMETRY_DISABLED": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "TRACELOOP_METRICS_ENABLED": "false",
    "TRACELOOP_TELEMETRY": "false",
}


def command_for(agent: Agent, env: Path) -> list[str]:
    """The packages are installed if the folder is not there yet."""
    packages, is_new = _PACKAGES[agent.env].split(), not env.exists()
    if agent.program.endswith(".mjs"):
        if is_new:
            subprocess.run(["npm", "install", "--prefix", env, *packages], check=True)
        return ["node", str(shutil.copy(AGENTS / agent.program, env))]  # Node looks for packages beside the program
    if is_new:
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        subprocess.run([env / "bin" / "pip", "install", *packages], check=True)
    return [str(env / "bin" / "python"), str(AGENTS / agent.program)]


def record(name: str, outcome: str, envs: Path) -> None:
    agent = _AGENTS[name]
    env = envs.resolve() / agent.env
    with Server(fails=outcome == "fail") as server:
        addresses = {
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{server.url}/v1/traces",
            **dict.fromkeys(("SERVER", "LANGFUSE_BASE_URL", "MLFLOW_TRACKING_URI", "TRACELOOP_BASE_URL"), server.url),
        }
        keys = dict.fromkeys(("OPENAI_API_KEY", "GOOGLE_API_KEY", "LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY"), "none")
        given = {
            "PATH": os.environ["PATH"],
            "TASK": TASK,
            "OUTCOME": outcome,
            "HOME": str(env),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        settings = given | addresses | keys | _NO_TELEMETRY | agent.settings
        command = command_for(agent, env)
        printed = subprocess.run(command, env=settings, cwd=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    if not server.exports:
        sys.exit(f"{name} sent no spans")
    scopes = [
        scope
        for export in server.exports
        for resource in MessageToDict(export)["resourceSpans"]
        for scope in resource["scopeSpans"]
    ]
    # The resource describes the machine, so it is left out.
    documents = {name: {"resourceSpans": [{"scopeSpans": [_with_hex_ids(scope) for scope in scopes]}]}}
    if name in _WITH_MESSAGES:
        documents[f"{name}-messages"] = json.loads(printed)
    for stem, document in documents.items():
        text = json.dumps(document, separators=(",", ":"))
        text = text.replace(str(env), "/env").replace(str(AGENTS), "/app").replace(sys.base_prefix + "/lib", "/lib")
        (RECORDINGS / f"{stem}_{outcome}.json").write_text(re.sub(rf"\b{server.server_port}\b", "8000", text) + "\n")


def _with_hex_ids(scope: dict[str, Any]) -> dict[str, Any]:
    for span in scope["spans"]:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64decode(span[key]).hex()
    return scope


def versions(envs: Path) -> list[str]:
    """Of the packages that were asked for."""
    lines = []
    for env, packages in _PACKAGES.items():
        for package in packages.split():
            name = re.sub(r"[\[<].*|@\d+$", "", package)
            for info in (envs / env).glob(f"lib/*/site-packages/{name.replace('-', '_')}-*.dist-info"):
                lines.append(f"{env}: {name} {info.stem.partition('-')[2]}\n")
            for info in (envs / env).glob(f"node_modules/{name}/package.json"):
                lines.append(f"{env}: {name} {json.loads(info.read_text())['version']}\n")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"{', '.join(_AGENTS)} (default: all)")
    parser.add_argument("--envs", type=Path, required=True, help="a folder to install the SDKs in")
    given = parser.parse_args()
    RECORDINGS.mkdir(parents=True, exist_ok=True)
    for name in given.names or _AGENTS:
        for outcome in ("fail", "clean"):
            record(name, outcome, given.envs)
    path = RECORDINGS / "versions.txt"
    kept = [line for line in path.read_text().splitlines(True) if not (given.envs / line.partition(":")[0]).exists()]
    path.write_text("".join(sorted([*kept, *versions(given.envs)], key=lambda line: line.partition(":")[0])))


if __name__ == "__main__":
    main()
