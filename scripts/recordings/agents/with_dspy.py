"""DSPy's ReAct, with OpenInference's instrumentor."""

# mypy: ignore-errors

import os

import dspy
import shop
from openinference.instrumentation.dspy import DSPyInstrumentor

shop.export_spans()
DSPyInstrumentor().instrument()
dspy.configure(lm=dspy.LM(f"openai/{shop.MODEL}", api_base=os.environ["OPENAI_BASE_URL"], cache=False))
dspy.ReAct(dspy.Signature("question -> answer", shop.INSTRUCTIONS), tools=[shop.cancel_order])(question=shop.TASK)
