"""The parts of a script for the command line to run."""

from pathlib import Path

# A call fails while the file `broken` lists its text. Each call adds a line to `calls`.
DEFINITIONS = """
import pathlib
import fxtr

SUFFIX = "!"

@fxtr.step
def mark(text: str) -> str:
    with open("calls", "a") as calls:
        print(text, file=calls)
    if pathlib.Path("broken").exists() and text in pathlib.Path("broken").read_text():
        raise RuntimeError("it is broken")
    return text + SUFFIX

@fxtr.workflow
async def flow(context, texts):
    return context.run_step("mark", mark, {"text": texts}, map_over=["id"])

TEXTS = fxtr.Array.infer_from_items([((key,), key) for key in "abc"], ["id"])
"""

LAUNCH = 'print(fxtr.run(flow, {"texts": TEXTS}, root="v1", label="own").result)'
GUARDED = f'if __name__ == "__main__":\n    {LAUNCH}'


def calls():
    return sorted(Path("calls").read_text().split()) if Path("calls").exists() else []
