"""Declaring a request's arguments once for every front end, and checking their values.

A check raises InputError, and names the argument in snake_case.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, update_wrapper
from typing import Annotated, Any, Concatenate, NamedTuple, ParamSpec, TypeVar, get_args, get_origin

from history_mcp.core.errors import InputError

MAX_QUERY_CHARS = 4000  # a pasted stack trace fits

Fields = ParamSpec("Fields")
Owner = TypeVar("Owner")
Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass(frozen=True)
class About:
    """Annotates a field of a request's dataclass, which makes the field an argument of the tool and of the command."""

    description: str
    placeholder: str = ""  # stands for the value in a command's help
    short_flag: str = ""
    is_filter: bool = False
    is_words: bool = False  # a text that callers may also give as a list of words
    in_browser: bool = False
    in_ask: bool = False  # `ask` offers few arguments, since its model may be small


class Declared(NamedTuple):
    """One argument of a request."""

    name: str
    type: Any
    default: Any
    about: About


@cache
def arguments_of(request: type) -> tuple[Declared, ...]:
    annotated = (field for field in fields(request) if get_origin(field.type) is Annotated)
    return tuple(
        Declared(each.name, get_args(each.type)[0], each.default, get_args(each.type)[1]) for each in annotated
    )


def takes_fields_of(
    request: Callable[Fields, Request],
) -> Callable[[Callable[[Owner, Request], Result]], Callable[Concatenate[Owner, Fields], Result]]:
    """Turn a method that takes a request into one that takes the request's fields, for type checkers too."""

    def decorate(method: Callable[[Owner, Request], Result]) -> Callable[Concatenate[Owner, Fields], Result]:
        def call(owner: Owner, /, *positional: Fields.args, **named: Fields.kwargs) -> Result:
            return method(owner, request(*positional, **named))

        own = inspect.signature(method)
        parameters = [own.parameters["self"], *inspect.signature(request).parameters.values()]
        vars(update_wrapper(call, method))["__signature__"] = own.replace(parameters=parameters)
        return call

    return decorate


def check_length(name: str, text: str) -> None:
    if len(text) > MAX_QUERY_CHARS:
        raise InputError(
            f"{name} has {len(text):,} characters and the limit is {MAX_QUERY_CHARS:,}; keep the most telling part."
        )


def check_texts(**texts: object) -> None:
    for name, text in texts.items():
        if text is not None and not isinstance(text, str):
            raise InputError(f"{name} must be text, not {type(text).__name__}.")
        check_length(name, text or "")


def check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        if flag not in (None, True, False):
            raise InputError(f"{name} must be true or false, not {type(flag).__name__}.")


def check_numbers(least: int, **numbers: object) -> None:
    for name, number in numbers.items():
        if isinstance(number, bool) or not isinstance(number, int) or not least <= number < 2**53:
            raise InputError(f"{name} must be a whole number, {least} or more.")
