"""Errors and file names without the folders of the machine that they came from."""

import re
from pathlib import Path, PureWindowsPath

import fxtr

_LIBRARY = re.compile(r".*[/\\](?:site-packages|dist-packages|python3\.\d+t?|Lib)[/\\]")
_FRAME = re.compile(r'(?<=File ")(?:[A-Za-z]:)?[/\\].*?(?=", line \d)')


def within_project(path: str) -> str:
    """A path from the project's folder or, if it leads out of there, only its file's name."""
    parsed = PureWindowsPath(path)  # which takes either kind of slash
    return parsed.name if parsed.anchor or ".." in parsed.parts else path


def relative(text: str, project: Path) -> str:
    """Frames are named from their project or library, and other paths from the project or `~`."""

    def frame(found: re.Match[str]) -> str:
        path = found[0]
        if library := _LIBRARY.match(path):
            return path[library.end() :]
        for folder in (project, Path(fxtr.__file__).parents[1]):
            if Path(path).is_relative_to(folder):
                return str(Path(path).relative_to(folder))
        return within_project(path)  # the job may have run elsewhere, or before a move

    text = _FRAME.sub(frame, text)
    for folder, name in ((project, "."), (Path.home(), "~")):
        # A message often has a path's `repr`, which doubles the backslashes of Windows.
        pattern = re.escape(str(folder)).replace(r"\\", r"\\{1,2}")
        if folder.name:
            text = re.sub(rf"(?<![\w.-]){pattern}(?![\w-]|\.\w)", name, text)
    return text
