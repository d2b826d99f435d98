"""Settings as YAML: config files, --set and --print-config."""

import io
import itertools
import re
import warnings
from collections.abc import Mapping
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

from segtool.errors import UsageError
from segtool.settings import checked

MAX_BYTES = 32 * 2**20
MAX_VALUES = 2_000_000  # after aliases are expanded
MAX_DEPTH = 8


@cache
def _constructor() -> type:
    """Leaves 007, 0.50 and 2024-01-05 as they were typed: only the setting knows whether it wants a number."""
    from ruamel.yaml.constructor import SafeConstructor

    def as_typed(constructor: Any, node: Any) -> Any:
        value = SafeConstructor.yaml_constructors[node.tag](constructor, node)
        plain = re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", node.value) and str(value) != node.value
        return node.value if plain or isinstance(value, date) else value

    subclass: Any = type("AsTyped", (SafeConstructor,), {})
    for kind in ("int", "float", "timestamp"):
        subclass.add_constructor(f"tag:yaml.org,2002:{kind}", as_typed)
    return subclass


def _yaml() -> Any:
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _constructor()
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def _expanded_size(node: Any, sizes: dict[int, int], depth: int = 0) -> int:
    """How many values a YAML node stands for, counted without expanding its aliases."""
    if depth > MAX_DEPTH:
        raise UsageError(f"it nests more than {MAX_DEPTH} deep; write the settings out")
    if id(node) not in sizes:
        children = [] if node.id == "scalar" else node.value if node.id == "sequence" else itertools.chain(*node.value)
        sizes[id(node)] = 1 + sum(_expanded_size(child, sizes, depth + 1) for child in children)
    if sizes[id(node)] > MAX_VALUES:
        raise UsageError(f"it expands to more than {MAX_VALUES:,} values; write the settings out")
    return sizes[id(node)]


def parse(text: bytes | str) -> Any:
    from ruamel.yaml.reader import ReaderError

    try:
        yaml = _yaml()
        with warnings.catch_warnings(action="ignore"):  # an anchor defined twice is valid YAML
            documents = [node for node in yaml.compose_all(text) if node.value != ""]
        if len(documents) > 1:
            raise UsageError("it holds several YAML documents; keep one")
        for node in documents:
            _expanded_size(node, {})
            return yaml.constructor.construct_document(node)
        return None
    except RecursionError:
        raise UsageError(f"it nests more than {MAX_DEPTH} deep; write the settings out") from None
    except UsageError:
        raise
    except Exception as error:  # a value that belies its tag can raise nearly anything
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0][:200]
        hint = "; indent with spaces, not tabs" if "\\t" in cause else ""
        hint = "; save it as UTF-8" if isinstance(error, ReaderError) else hint
        raise UsageError(f"not valid YAML{f' at line {mark.line + 1}' if mark else ''}: {cause}{hint}") from None


def load(command: str, path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise UsageError(f"larger than the {MAX_BYTES >> 20} MiB that a config may be; is it the right file?")
        if text.count(b",") + text.count(b"- ") + 2 * text.count(b": ") > MAX_VALUES:  # parsing it takes minutes
            raise UsageError(f"it holds more than the {MAX_VALUES:,} values that a config may; use a model file")
        given = parse(re.sub(rb":(\xc2\xa0|\t+(?!\0))", b": ", text))  # a tab, or a no-break space from a web page
        if given is not None and not isinstance(given, Mapping):
            raise UsageError("a config is lines of `key: value`; see --print-config")
        return checked(command, given or {})
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def inline(text: str) -> Any:
    """A command-line value. Only lists and mappings are YAML, so that a path stays as it was typed."""
    return parse(text) if text.startswith(("{", "[")) and text.endswith(("}", "]")) else text


def assignments(command: str, pairs: tuple[str, ...]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, not '{pair}'")
        given |= checked(command, {key: None if text in ("", "null") else inline(text.strip())})
    return given


def dump(settings: Mapping[str, Any]) -> str:
    text = io.StringIO()
    _yaml().dump(dict(settings), text)
    return text.getvalue()
