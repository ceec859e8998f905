"""klamm's flags, from Python's arguments."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from ._process import KlammError


def flags_of(words: Sequence[object], options: Mapping[str, object]) -> list[str]:
    """One string is split as a shell would. `fail_fast=True` is `--fail-fast`, and so on."""
    flags = [str(each) for word in words for each in _values(word)]
    if len(words) == 1 and isinstance(words[0], str):
        flags = shlex.split(flags[0])
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list | tuple) and any(isinstance(it, int) for it in value):
            raise KlammError(f"{name}={value!r} would give {flag} once for each: use strings")
        elif value is not False and value is not None:
            flags.extend(f"{flag}={each}" for each in _values(value))
    return flags


def _values(value: object) -> Iterable[object]:
    if isinstance(value, Mapping):
        return [f"{name}={setting}" for name, setting in value.items()]
    return value if isinstance(value, list | tuple | set) else [value]


def with_default(flags: Sequence[str], flag: str, value: str) -> list[str]:
    is_given = any(word.partition("=")[0] == flag for word in flags)
    return [*flags] if is_given else [*flags, f"{flag}={value}"]
