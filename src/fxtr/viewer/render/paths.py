"""Errors' text without the folders of the machine that they came from."""

import re
from pathlib import Path

import fxtr

_LIBRARY = re.compile(r".*[/\\](?:site-packages|dist-packages|python3\.\d+t?|Lib)[/\\]")
_FRAME = re.compile(r'(?<=File ")(?:[A-Za-z]:)?[/\\].*?(?=", line \d)')


def relative(text: str, project: Path) -> str:
    """Frames are named from their project or library, and other paths from the project or `~`."""

    def frame(found: re.Match[str]) -> str:
        path = found[0]
        if library := _LIBRARY.match(path):
            return path[library.end() :]
        for folder in (project, Path(fxtr.__file__).parents[1]):
            if Path(path).is_relative_to(folder):
                return str(Path(path).relative_to(folder))
        # The job may have run elsewhere, or before the project was moved.
        return re.split(r"[/\\]", path)[-1]

    text = _FRAME.sub(frame, text)
    for folder, name in ((project, "."), (Path.home(), "~")):
        # A message often has a path's `repr`, which doubles the backslashes of Windows.
        pattern = re.escape(str(folder)).replace(r"\\", r"\\{1,2}")
        if folder.name:
            text = re.sub(rf"(?<![\w.-]){pattern}(?![\w-]|\.\w)", name, text)
    return text
