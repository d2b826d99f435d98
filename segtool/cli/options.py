"""Command-line options, made from the settings' declarations."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from segtool.cli.console import say
from segtool.settings import Declared, Settings, checked, config, declarations, option_name, settle
from segtool.settings.declare import FLAG

CLASS_SOURCES = ("classes", "model", "scores")  # one choice, made three ways


class Checked(click.ParamType):
    """Passes text on to the settings' own checks, and offers their words to the shell."""

    name = "value"

    def __init__(self, declaration: Declared) -> None:
        self.kind = declaration.kind

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return config.inline(value) if isinstance(value, str) and self.kind.metavar != "PATH" else value

    def shell_complete(self, ctx: Any, param: Any, incomplete: str) -> list[CompletionItem]:
        if self.kind.metavar == "PATH":
            return [CompletionItem(incomplete, type="file")]
        before, comma, last = incomplete.rpartition(",")
        return [CompletionItem(before + comma + word) for word in self.kind.words if word.startswith(last)]


def _option(key: str, declaration: Declared) -> click.Option:
    flags = [*filter(None, [declaration.short]), option_name(key)]
    if declaration.kind is FLAG:
        return click.Option(flags, is_flag=True, default=None, help=declaration.help)
    default = getattr(Settings, key)
    text = declaration.help + (f"  [{default}]" if isinstance(default, int | float | str) else "")
    return click.Option(flags, type=Checked(declaration), metavar=declaration.kind.metavar, help=text)


def parameters(command: str) -> Iterable[click.Parameter]:
    yield click.Argument(["inputs"], nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="INPUT...")
    yield from (_option(key, declaration) for key, declaration in declarations(command).items())
    yield click.Option(
        ["-c", "--config", "config_file"],
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A YAML file of settings.",
    )
    yield click.Option(["--set", "assigned"], multiple=True, metavar="KEY=VALUE", help="One setting, as in a config.")
    yield click.Option(["--print-config"], is_flag=True, help="Print the effective settings as YAML, and stop.")


def settings_from(
    command: str, config_file: Path | None, assigned: tuple[str, ...], options: dict[str, Any]
) -> Settings:
    """Defaults, then the file, then the command line."""
    saved = config.load(command, config_file) if config_file else {}
    typed = config.assignments(command, assigned)
    typed |= checked(command, {key: value for key, value in options.items() if value is not None})
    if any(typed.get(key) is not None for key in CLASS_SOURCES):
        saved = {key: value for key, value in saved.items() if key not in CLASS_SOURCES}
    settings, dropped = settle(command, typed, saved)
    for key, why in () if settings.quiet else dropped.items():
        say(f"Note: {config_file}: {key} has no effect here: {why}")
    return settings
