"""What pytest's markers and settings say about one test."""

import contextlib
import hashlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from ._flags import flags_of
from ._process import KlammError

_NAME_CHARACTERS = 120


def marked_flags(item: pytest.Item, marker: str) -> list[str]:
    """Those of the module come first, and those of the test itself last."""
    markers = reversed(list(item.iter_markers(marker)))
    return [flag for it in markers for flag in flags_of(it.args, it.kwargs)]


def cluster_flags(item: pytest.Item) -> list[str]:
    return [*item.config.getini("klamm_flags"), *marked_flags(item, "klamm")]


@contextlib.contextmanager
def refusal_as_failure() -> Iterator[None]:
    """A mistake in a flag needs no traceback."""
    try:
        yield
    except KlammError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def timeline_path(item: pytest.Item) -> Path:
    config = item.config
    if chosen := config.getoption("klamm_timelines"):
        folder = config.invocation_params.dir / str(chosen)
        folder.mkdir(parents=True, exist_ok=True)
    elif cache := getattr(config, "cache", None):
        # pytest 6 has only the second.
        make = getattr(cache, "mkdir", None) or cache.makedir
        folder = Path(make("klamm"))
    else:
        folder = Path(tempfile.mkdtemp(prefix="klamm-timelines-"))
    name = re.sub(r"[^\w.-]+", "-", item.name, flags=re.ASCII)[:_NAME_CHARACTERS].strip("-")
    # Tests of one name may be in several modules.
    digest = hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]
    return folder / f"{name}.{digest}.html"
