"""Writes settings.md from the declarations in segtool/settings/."""

from pathlib import Path

from segtool.cli.options import option_name
from segtool.settings import COMMANDS, Settings, commands_of, declarations

HEAD = """# Settings

Each is an option, a config key and a Python keyword: `--class-model`, `class_model:`, `class_model=`. Settings about
files and batches have no effect from Python. `-c FILE` reads a config, `--set KEY=VALUE` sets one key, and
`--print-config` prints them all. `auto` is chosen from the data: [choosing.md](choosing.md#what-auto-decides),
[models.md](models.md) and [samplers.md](samplers.md) say how, and each report gives the values `used`.
`make_settings.py` writes this page.

| Setting | Commands | Values | Default | Meaning |
|---|---|---|---|---|
"""


def page():
    rows = []
    for key, declared in declarations().items():
        names = ", ".join(f"`{name}`" for name in (declared.short, option_name(key)) if name)
        commands = "all" if commands_of(key) == list(COMMANDS) else ", ".join(commands_of(key))
        default = declared.kind.show(getattr(Settings, key))
        shown = (
            ",".join(default) if isinstance(default, list | tuple) else "" if default is None else str(default).lower()
        )
        rows.append(f"| {names} | {commands} | {declared.kind.expected} | {shown} | {declared.help} |\n")
    return HEAD + "".join(rows)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
