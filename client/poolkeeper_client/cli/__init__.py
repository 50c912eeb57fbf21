"""The `poolkeeper` command. Its modules load boto3, pydantic and the sandbox only once a command needs them."""

import io
import re
import sys
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import typer

from poolkeeper_client.cli import exits
from poolkeeper_client.cli.app import app
from poolkeeper_client.cli.failures import Failure, as_problem, exit_code, in_words
from poolkeeper_client.cli.markdown import show_failure
from poolkeeper_client.cli.terminal import show_json, tell
from poolkeeper_client.errors import PoolkeeperError, UsageError


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    output = _output_format(sys.argv[1:] if arguments is None else arguments)
    try:
        sys.exit(_run(arguments))
    except PoolkeeperError as error:
        for line in in_words(error):
            tell(line, "red")
        if output == "json":
            show_json(as_problem(error))
        elif output == "markdown":
            show_failure(error)
        sys.exit(exit_code(error))
    except Exception as error:
        if output == "json":
            show_json(as_problem(Failure("InternalError", f"The command has a bug: {error!r}")))
        raise


def _run(arguments: Sequence[str] | None) -> int:
    # Typer quotes arguments in its own errors as they are. A stray \r from a CRLF script is the usual cause.
    for argument in sys.argv[1:] if arguments is None else arguments:
        if any(unicodedata.category(character) == "Cc" for character in argument):
            raise UsageError(f"The argument {argument!r} has a control character in it.")
    try:
        code = app(args=arguments, prog_name="poolkeeper", standalone_mode=False)
    except typer.TyperException as error:
        # Typer keeps the subclass that can print its usage line private.
        error.show()  # type: ignore[attr-defined]
        raise Failure("UsageError", error.format_message(), shown=True) from None
    if code == exits.INTERRUPTED:
        raise Failure("Interrupted", "The command was interrupted.", shown=True)
    return code or exits.DONE


def _output_format(words: Sequence[str]) -> str:
    """Read without the parser, because the parser's own refusals must come in that format too."""
    chosen = "text"
    for word, following in pairwise([*words, ""]):
        if flag := re.fullmatch(r"(?:--output(?:=|$)|-y?o)(.*)", word):
            chosen = flag[1] or following
    return chosen
