"""Users' own parts, which are named as ParlAI names agents: `package.module:Name`."""

import pkgutil
from typing import Any

from kg_bart_agent.errors import KgBartError


def load(name: str, option: str) -> Any:
    """Only the user's own options name one. A model file or a request never does, so neither can run code."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise KgBartError(
            f"Cannot load {option} {name!r} ({error}). Name it as module:Class, with the module on PYTHONPATH."
        ) from error
