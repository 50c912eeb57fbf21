"""Help that can be read at any width: whole summaries, and flags in sections."""

import re
from collections.abc import Callable
from typing import Any, Literal, get_args

import typer
from typer.core import TyperCommand, TyperGroup

Section = Literal["Arguments", "Options", "Pool", "Nodes", "Karpenter", "Rollout", "API"]


def flags_under(section: Section) -> Callable[..., Any]:
    def flag(text: str, metavar: str | None = None, **settings: Any) -> Any:
        return typer.Option(help=text, metavar=metavar, rich_help_panel=section, **settings)

    return flag


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub(r"[{]|[}](?:[.]{3})?", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {name: [] for name in get_args(Section)}
        for parameter in self.get_params(ctx):
            if not (record := parameter.get_help_record(ctx)):
                continue
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((re.sub(" <.*>", "", record[0]), record[1].removesuffix("  [required]")))
            else:
                sections[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for name, records in sections.items():
            _write_section(formatter, name, records)


class Group(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # `plan` is a command with flags of its own, so `plan show` is another whose name has two words.
        if len(args) > 1 and (name := " ".join(args[:2])) in self.commands:
            args = [name, *args[2:]]
        return super().resolve_command(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        # The groups come first, as most work is done through them.
        commands = sorted(self.commands.items(), key=lambda named: not isinstance(named[1], TyperGroup))
        _write_section(formatter, "Commands", [(name, each.get_short_help_str(200)) for name, each in commands])
        _write_section(formatter, "Options", [r for each in self.get_params(ctx) if (r := each.get_help_record(ctx))])


def _write_section(formatter: Any, name: str, records: list[tuple[str, str]]) -> None:
    if records:
        with formatter.section(name):
            formatter.write_dl(records, col_max=min(30, formatter.width // 3))
