"""The language of band formulas. A formula is parsed into a tree of numpy operations, and is never run as code.

formula    = sum [("<" | ">" | "<=" | ">=") sum]
sum        = product {("+" | "-") product}
product    = signed {("*" | "/") signed}
signed     = ("+" | "-") signed | atom ["^" signed]
atom       = number | name | '"' any name '"' | function "(" formula {"," formula} ")" | "(" formula ")"
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from terrablink.arrays import Array
from terrablink.errors import Error

MAX_LENGTH = 500
MAX_DEPTH = 32

Operation = Callable[..., Array]


def _make_comparison(compare: Operation) -> Operation:
    """It gives 1 or 0, and no value where either side has none."""
    return lambda left, right: np.where(np.isnan(left + right), np.float32(np.nan), compare(left, right))


_OPERATIONS: dict[str, Operation] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "negate": np.negative,
    "<": _make_comparison(np.less), "<=": _make_comparison(np.less_equal),
    ">": _make_comparison(np.greater), ">=": _make_comparison(np.greater_equal),
    "abs": np.abs, "sqrt": np.sqrt, "exp": np.exp, "ln": np.log, "log10": np.log10,
    "min": np.minimum, "max": np.maximum,
}  # fmt: skip
FUNCTIONS = {"abs": 1, "sqrt": 1, "exp": 1, "ln": 1, "log10": 1, "min": 2, "max": 2, "reflectance": 1, "linear": 1}
"""With how many values each takes. The last two depend on a date's units, so the caller of `evaluate` gives them."""

_SPELLINGS = {"**": "^", "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "*", "\N{DIVISION SIGN}": "/"}
_SIGNS = "".join(_SPELLINGS)
_LETTER = rf"[^\s!-/:-@\[-^`{{-~{_SIGNS}]"  # or a digit: anything but spaces, signs and ASCII punctuation other than _
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!{_LETTER}|\.))
    | (?P<name>{_LETTER}+(?:\ +{_LETTER}+)*)
    | "(?P<quoted>[^"]+)"
    | (?P<sign>\*\*|[<>]=?|[-+*/^(),{_SIGNS}])
    | (?P<stray>\S)""",
    re.VERBOSE,
)


class Call(NamedTuple):
    """An operator or a function, and what it is applied to."""

    operation: str
    operands: tuple["Expression", ...]


Expression = Call | float | str
"""A string is a name, which stands for an array."""


class _Token(NamedTuple):
    kind: str
    text: str


_END = _Token("end", "")


def parse(text: str) -> Expression:
    """Raises `Error`, which says what is wrong, for anything that is not a formula."""
    if len(text) > MAX_LENGTH:
        raise Error(f"The formula has {len(text):,} characters. Shorten it to {MAX_LENGTH}.")
    parser = _Parser(list(_split_tokens(text)))
    expression = parser.read_formula()
    parser.expect_end()
    return expression


def _split_tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text):
        kind = str(found.lastgroup)
        if found["stray"] == '"':
            raise Error("A quotation mark is not closed, or holds no name.")
        if kind == "stray":
            raise Error(f"{found[0]} cannot be used in a formula. Put a band's name in double quotes if it has one.")
        yield _Token(kind, _SPELLINGS.get(found[kind], found[kind]))


class _Parser:
    """Recursive descent, with a method for each rule of the grammar."""

    def __init__(self, tokens: list[_Token]) -> None:
        self._tokens = [_END, *reversed(tokens)]
        self._last = _END
        self._depth = 0

    def _advance(self) -> _Token:
        self._last = self._tokens.pop()
        return self._last

    def _accept(self, *signs: str) -> str:
        """Take the next token if it is one of these signs."""
        kind, text = self._tokens[-1]
        return self._advance().text if kind == "sign" and text in signs else ""

    def expect_end(self) -> None:
        kind, text = self._tokens[-1]
        if (kind, text) == ("sign", ")"):
            raise Error("A bracket is closed that was not opened.")
        if kind == "sign" and text != "(":
            raise Error(f"{text} is out of place after {self._last.text}. Decimals are written with a point.")
        if kind != "end":
            raise Error(f"Put an operator, such as *, between {self._last.text} and {text}.")

    def _expect_closing(self) -> None:
        if not self._accept(")"):
            self.expect_end()
            raise Error("A bracket is not closed.")

    def read_formula(self) -> Expression:
        left = self._read_sum()
        return Call(sign, (left, self._read_sum())) if (sign := self._accept("<", "<=", ">", ">=")) else left

    def _read_sum(self) -> Expression:
        total = self._read_product()
        while sign := self._accept("+", "-"):
            total = Call(sign, (total, self._read_product()))
        return total

    def _read_product(self) -> Expression:
        product = self._read_signed()
        while sign := self._accept("*", "/"):
            product = Call(sign, (product, self._read_signed()))
        return product

    def _read_signed(self) -> Expression:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Error(f"The formula is nested more than {MAX_DEPTH} deep. Simplify it.")
        if sign := self._accept("+", "-"):
            operand = self._read_signed()
            result = Call("negate", (operand,)) if sign == "-" else operand
        else:
            base = self._read_atom()
            result = Call("^", (base, self._read_signed())) if self._accept("^") else base
        self._depth -= 1
        return result

    def _read_atom(self) -> Expression:
        if self._accept("("):
            inner = self.read_formula()
            self._expect_closing()
            return inner
        if self._tokens[-1].kind in ("sign", "end"):
            place = "at the start" if self._last is _END else f"after {self._last.text}"
            raise Error(f"A band or a number is missing {place}.")
        kind, text = self._advance()
        if kind == "number":
            return float(text)
        return self._read_call(text) if kind == "name" and self._accept("(") else text

    def _read_call(self, name: str) -> Call:
        function = name.lower()
        if function not in FUNCTIONS:
            raise Error(f"There is no function {name}. There are {', '.join(FUNCTIONS)}.")
        operands = [self.read_formula()]
        while self._accept(","):
            operands.append(self.read_formula())
        self._expect_closing()
        if len(operands) != FUNCTIONS[function]:
            raise Error(f"{function} takes {'one value' if FUNCTIONS[function] == 1 else 'two values'}.")
        return Call(function, tuple(operands))


def list_names(expression: Expression) -> list[str]:
    """In the order in which they are written, each once."""
    if isinstance(expression, Call):
        return list(dict.fromkeys(name for operand in expression.operands for name in list_names(operand)))
    return [expression] if isinstance(expression, str) else []


def substitute(expression: Expression, meanings: Mapping[str, Expression]) -> Expression:
    """With every name replaced by its meaning."""
    if isinstance(expression, Call):
        return Call(expression.operation, tuple(substitute(operand, meanings) for operand in expression.operands))
    return meanings[expression] if isinstance(expression, str) else expression


def evaluate(expression: Expression, arrays: Mapping[str, Array], conversions: Mapping[str, Operation]) -> Array:
    """float32, and NaN wherever any step has no finite value, as at a division by zero."""
    operations = {**_OPERATIONS, **conversions}

    def compute(part: Expression) -> Array:
        if isinstance(part, str):
            return arrays[part].astype(np.float32, copy=False)
        value = operations[part.operation](*map(compute, part.operands)) if isinstance(part, Call) else part
        result = np.asarray(value, np.float32)
        return np.where(np.isinf(result), np.float32(np.nan), result)

    with np.errstate(all="ignore"):
        return compute(expression)
