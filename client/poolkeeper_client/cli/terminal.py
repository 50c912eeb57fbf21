"""All text reaches the terminal through here, where it loses any power over it."""

import json
import re
import sys
import textwrap
from collections.abc import Callable

import yaml
from rich.console import Console
from rich.text import Text

Write = Callable[[str, str], None]  # `show` or `tell`

# Control characters, what reorders or breaks a line, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# A command that ends a message.
_COMMAND = re.compile(r"(?<=: ) *(?=(?:poolkeeper|aws|kubectl|pip) [a-z]\S* )")
_COLOURS = {
    "READY": "green",
    "SUCCEEDED": "green",
    "ERROR": "red",
    "FAILED": "red",
    "PAUSED": "yellow",
    "AWAITING_APPROVAL": "yellow",
    "DEGRADED": "red",
    "behind": "yellow",
    "recalled": "red",
}


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text), style)


def status_colour(status: str) -> str:
    return _COLOURS.get(status, "")


def show(text: str = "", style: str = "") -> None:
    """A line of the result, on stdout."""
    write(console(), text, style)


def tell(text: str = "", style: str = "") -> None:
    """A line of progress, advice or error, on stderr."""
    write(console(stderr=True), text, style)


def write(screen: Console, text: str, style: str = "") -> None:
    line, width = plain(text).plain, width_of(screen)
    screen.print(Text("\n".join(_wrapped(line, width)) if width else line, style), soft_wrap=True)


def width_of(screen: Console) -> int | None:
    """None for a pipe or a file, where a line is never broken."""
    return screen.width if screen.file.isatty() else None


def _wrapped(line: str, width: int) -> list[str]:
    """Breaks between words, beneath the column that the text began in. A command stays whole, to be copied."""
    if len(line) <= width or line.startswith("$ "):
        return [line]
    prose, *command = _COMMAND.split(line, maxsplit=1)
    columns = [gap.end() for gap in re.finditer(" {2,}", prose) if gap.end() <= width // 2]
    indent = " " * (columns[-1] + 2 * (len(columns) == 1 and prose[0] == " ") if columns else 0)
    lines = textwrap.wrap(prose, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return [*lines, *(f"  {each}" for each in command)]


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def show_yaml(document: object) -> None:
    """In ASCII with escapes, and with quotes around any text that a YAML reader might take for something else."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def text(dumper: yaml.SafeDumper, value: str) -> yaml.Node:
        style = "|" if "\n" in value else '"' if re.fullmatch(r"[-+.0-9_eEoOxX]+|[yYnN]", value) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    print(yaml.dump(document, Dumper=Dumper, sort_keys=False, width=120), end="", flush=True)


def can_ask() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def agrees(question: str) -> bool:
    console(stderr=True).print(plain(f"{question} [y/N] ", "bold"), end="", soft_wrap=True)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:
        tell()
        tell("Nothing was changed.")
        raise
