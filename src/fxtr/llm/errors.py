"""What `fxtr.llm` raises, and what tools raise to it."""

from fxtr.experiment.steps import FatalStepError


class ModelError(Exception):
    """One request failed for good. Others to the same model may still succeed."""


class FatalModelError(FatalStepError):
    """No request to this model can succeed until someone acts, so the job stops."""


class OutputError(ValueError):
    """A transcript has no valid structured output."""


class ToolError(Exception):
    """Raised by a tool to tell the model what went wrong, and let it try again."""
