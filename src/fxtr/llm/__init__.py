"""Language models for steps: OpenAI, Anthropic, and any server that speaks either's API."""

from fxtr.llm.conversation import generate
from fxtr.llm.errors import FatalModelError, ModelError, OutputError, ToolError
from fxtr.llm.fakes import fake
from fxtr.llm.judging import Verdict, judge
from fxtr.llm.model import Model, models
from fxtr.llm.options import Price, configure
from fxtr.llm.transcript import Message, ToolCall, Transcript, Usage

__all__ = [
    "FatalModelError",
    "Message",
    "Model",
    "ModelError",
    "OutputError",
    "Price",
    "ToolCall",
    "ToolError",
    "Transcript",
    "Usage",
    "Verdict",
    "configure",
    "fake",
    "generate",
    "judge",
    "models",
]
