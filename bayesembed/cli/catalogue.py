"""The exported models, of which those that name a `container` can be fitted to files."""

from typing import Any

import bayesembed as be

# Known without importing them, so that a typo is caught at once.
MODEL_NAMES = [name for name, home in be._HOMES.items() if home.startswith("models.") and name[0].isupper()]


def reads_files(name: str) -> bool:
    return getattr(getattr(be, name), "container", None) is not None


def engines_of(kind: Any) -> list[Any]:
    """Where they depend on its settings, those of the model with its defaults."""
    from bayesembed.inference.engines import ENGINES

    return [ENGINES[name] for name in (kind() if isinstance(kind.engines, property) else kind).engines]
