"""The two rules that score an answer to "a is to b as c is to what?" (Levy and Goldberg, 2014)."""

from collections.abc import Callable

from bayesembed.models.text.words.problem import Vectors

Rule = Callable[[Vectors, Vectors, Vectors], Vectors]
"""From a candidate's cosines with a, b and c to its score."""

_RULES: dict[str, Rule] = {
    "add": lambda a, b, c: b - a + c,
    "mul": lambda a, b, c: (b + 1) * (c + 1) / (2 * (a + 1) + 0.004),  # each cosine is mapped to between 0 and 1
}


def rule_named(method: str) -> Rule:
    if method not in _RULES:
        raise ValueError(f"method must be 'add' or 'mul', not {method!r}.")
    return _RULES[method]
