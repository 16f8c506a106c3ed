"""Parse a formula, and refuse all but a fixed list of terms, functions and operators.

A formula may come from a saved file, so no part of it ever goes to `eval`.
"""

import ast
import math
from typing import Any, NamedTuple, NoReturn

from bayesembed.data.errors import DataError
from bayesembed.models.networks.formula.expressions import BASES, COMPARISONS, FUNCTIONS, LOGIC, OPERATORS, SCALINGS
from bayesembed.models.networks.formula.spelling import identifier, plain, suggestion, with_identifiers, written

MAX_COLUMNS = 200
MAX_LENGTH = 10_000
MAX_POWER = 10
MAX_DEPTH = 30
NODE_TERMS = ("sender", "receiver", "node")
TERMS = (*NODE_TERMS, "match", "absdiff", "product", "pair")

_EXAMPLE = "'node(rank) + match(office) + absdiff(age)'"
_FROM_R = {
    **dict.fromkeys(["nodecov", "nodefactor", "nodemain", "socialitycov"], "node"),
    **dict.fromkeys(["nodeocov", "nodeofactor", "sendercov", "b1cov", "b1factor"], "sender"),
    **dict.fromkeys(["nodeicov", "nodeifactor", "receivercov", "b2cov", "b2factor"], "receiver"),
    **dict.fromkeys(["edgecov", "dyadcov"], "pair"),
    "nodematch": "match",
    "factor": "C",
}


class Call(NamedTuple):
    """One term, such as `match(office)`. An interaction has several."""

    term: str
    argument: ast.expr
    each: bool = False

    @property
    def name(self) -> str:
        return f"{self.term}({written(self.argument)})"


def check_formula(text: str) -> None:
    """Raise DataError for whatever is wrong with a formula regardless of the data."""
    parse(text)


def parse(text: str) -> list[tuple[Call, ...]]:
    """Expand a formula into products of calls, with main effects before interactions and no intercept."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if not isinstance(text, str):
        raise DataError(f"A formula is text, such as {_EXAMPLE}, not of type {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise DataError(f"A formula may have {MAX_LENGTH:,} characters, but this one has {len(text):,}. Shorten it.")
    parser = DefaultFormulaParser()
    try:
        source = with_identifiers(text)
        _count_terms(parser.get_ast(source))
        sides = parser.get_terms(source)
    except DataError:
        raise
    except (FormulaicError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error).partition("\n")[0]
        raise DataError(
            f"The formula {text[:200]!r} cannot be read: {written(cause).partition('. ')[0].rstrip('.')}. "
            f"A formula looks like {_EXAMPLE}, with backquotes around a name that holds spaces or signs."
        ) from None
    if "lhs" in sides and not (len(sides.lhs) == 1 and str(*sides.lhs).isidentifier()):
        raise DataError("The left of a formula is always the tie. Write 'tie ~ ...', or only the terms.")
    terms = [[factor.expr for factor in term.factors] for term in (sides.rhs if "rhs" in sides else sides.root)]
    if ["1"] not in terms:
        raise DataError("The intercept sets how dense the network is, and cannot be removed. Drop the '- 1' or '0'.")
    return sorted((tuple(map(_call, term)) for term in terms if term != ["1"]), key=len)


def _count_terms(tree: Any) -> int:
    """Bound the terms before they are expanded, as each `*` can double them."""
    if not hasattr(tree, "operator"):
        return 1
    symbol = tree.operator.symbol
    if symbol not in ("~", "+", "-", ":", "*"):
        raise DataError(
            f"Terms are joined by +, -, : and *, not by {symbol!r}. Arithmetic goes inside a term, as in node(age**2)."
        )
    counts = list(map(_count_terms, tree.args))
    count = math.prod(counts) if symbol == ":" else sum(counts) + (symbol == "*") * math.prod(counts)
    if count > 2 * MAX_COLUMNS:  # with room for terms that repeat or are taken away
        raise DataError(f"The formula has more than {MAX_COLUMNS} terms. Keep fewer, or write : in place of *.")
    return count


def _call(code: str) -> Call:
    try:
        tree = ast.parse(code, mode="eval").body
    except SyntaxError:
        tree = ast.Name(identifier(code))  # such as years.2020
    if isinstance(tree, ast.Name) and tree.id == "edges":
        raise DataError("The intercept is always there, and does the work of 'edges'. Drop that term.")
    if isinstance(tree, ast.Name) and tree.id in ("mutual", "reciprocity"):
        raise DataError(f"Reciprocity is an argument of the model, not a term. Drop {tree.id!r} from the formula.")
    function = tree.func.id if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name) else None
    if function is None or function in (*FUNCTIONS, *SCALINGS, *BASES, "C"):
        shown = "x" if isinstance(tree, ast.Constant) else written(code)
        raise DataError(
            f"{written(code)} is not a term. Say how an attribute bears on a pair: "
            f"{', '.join(f'{term}({shown})' for term in TERMS[:-1])} or pair({shown})."
        )
    assert isinstance(tree, ast.Call)
    _require_known(function, "term", TERMS)
    each = _setting(tree, "each" if function == "match" else None, False)
    if not isinstance(each, bool):
        _refuse(tree, "`each` is True or False.")
    argument = tree.args[0]
    if isinstance(argument, ast.Constant) and isinstance(argument.value, str):  # as ergm writes it
        argument = ast.Name(identifier(argument.value))
    _check_argument(argument, function)
    return Call(function, argument, each)


def _check_argument(argument: ast.expr, term: str) -> None:
    """Levels and bases are not single numbers, so they can only be a term's whole argument."""
    match argument:
        case ast.Call(func=ast.Name("C")) if term in (*NODE_TERMS, "match"):
            _setting(argument, "reference", None)
            argument = argument.args[0]
        case ast.Call(func=ast.Name(basis)) if basis in BASES and term in NODE_TERMS:
            keyword, least = BASES[basis]
            size = _setting(argument, keyword, None)
            if type(size) is not int or not least <= size <= MAX_POWER:
                _refuse(argument, f"Give `{keyword}` as a whole number from {least} to {MAX_POWER}.")
            argument = argument.args[0]
    _check_expression(argument, term)
    functions = [node.func for node in ast.walk(argument) if isinstance(node, ast.Call)]
    if not any(isinstance(node, ast.Name) and node not in functions for node in ast.walk(argument)):
        _refuse(argument, "A term needs an attribute.")


def _check_expression(tree: ast.expr, term: str, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise DataError(f"An argument of {term}() is nested too deeply. Compute it beforehand, as an attribute.")
    parts: list[ast.expr] = []
    match tree:
        case ast.Name() | ast.Constant(str()):
            pass
        case ast.Constant(int(number) | float(number)):
            if abs(number) > 1e100:
                _refuse(tree, "That number is too large.")
        case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
            parts = [operand]
        case ast.BinOp(left, ast.Pow(), right):
            if not all(map(_is_small, ast.walk(right))):
                _refuse(tree, f"A power is a number of at most {MAX_POWER}.")
            parts = [left, right]
        case ast.BinOp(op=ast.BitXor()):
            _refuse(tree, "Write a power with **.")
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS | LOGIC:
            parts = [left, right]
        case ast.Compare(left, [comparison], [right]) if type(comparison) in COMPARISONS:
            parts = [left, right]
        case ast.Compare() | ast.BoolOp():
            _refuse(tree, "Join conditions with & or |, each in brackets: (age > 30) & (office == 'Boston').")
        case ast.Call(func=ast.Name(function)):
            if function in ("C", *BASES, *TERMS):
                _refuse(tree, f"{function}() cannot stand there, inside {term}().")
            if function in SCALINGS and term == "pair":
                _refuse(tree, "Unlisted pairs must stay zero. Divide by a number instead.")
            _require_known(function, "function", (*FUNCTIONS, *SCALINGS, *BASES, "C"))
            _setting(tree, None, None)
            parts = tree.args
        case ast.Attribute() | ast.Call(func=ast.Attribute()):
            _refuse(tree, "Write a function plainly, as in log(age), and put backquotes around a name with a dot.")
        case _:
            _refuse(tree, "An argument is made of attributes, numbers, arithmetic, comparisons and functions.")
    for part in parts:
        _check_expression(part, term, depth + 1)


def _is_small(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float) and abs(node.value) <= MAX_POWER
    return isinstance(node, ast.BinOp | ast.Div | ast.UnaryOp | ast.USub)


def _setting(call: ast.Call, keyword: str | None, default: object) -> object:
    """Require one argument, and read the one constant that may follow it, by position or by name."""
    settings = [*call.args[1:], *(given.value for given in call.keywords)]
    if not call.args or len(settings) > bool(keyword) or any(given.arg != keyword for given in call.keywords):
        _refuse(call, f"It takes one attribute or expression{f', and then `{keyword}`' if keyword else ''}.")
    match settings:
        case [ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())) as constant]:
            return ast.literal_eval(constant)
        case [_]:
            _refuse(call, f"`{keyword}` must be a constant, such as True, 2 or 'partner'.")
    return default


def _require_known(name: str, noun: str, choices: tuple[str, ...]) -> None:
    if name not in choices:
        hint = suggestion(_FROM_R.get(name, name), choices)
        raise DataError(f"A formula has no {noun} {plain(name)!r}.{hint} The {noun}s are {', '.join(choices)}.")


def _refuse(tree: ast.AST, remedy: str) -> NoReturn:
    raise DataError(f"A formula cannot hold {written(tree)[:200]}. {remedy}")
