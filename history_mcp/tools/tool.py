"""What a tool is: a name, a description, checked arguments and a function that gives text."""

import difflib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, create_model
from pydantic.alias_generators import to_camel

from history_mcp.core.arguments import About, Declared, arguments_of
from history_mcp.core.errors import InputError
from history_mcp.core.text import one_line

if TYPE_CHECKING:
    from history_mcp.library.reader import Reader

# What callers say in place of our names, where spelling alone would not suggest the right one.
_SYNONYMS = {
    "query": ("q", "text", "search", "keywords", "term"),
    "sessionId": ("id", "conversation", "conversationid", "uuid"),
    "limit": ("n", "count", "max", "maxresults", "topk"),
    "offset": ("skip", "page"),
    "cursor": ("page", "offset"),
    "since": ("after", "from", "start", "startdate", "days"),
    "until": ("before", "to", "end", "enddate"),
    "project": ("cwd", "folder", "directory", "repo"),
    "file": ("path", "filepath"),
    "sort": ("order", "orderby"),
    "around": ("message", "number"),
}


class Arguments(BaseModel):
    """The base of every tool's arguments. Fields are snake_case here and camelCase in the schema."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", coerce_numbers_to_str=True, defer_build=True)


def declared_arguments(
    request: type, wanted: Callable[[About], bool] = lambda _: True, **defaults: object
) -> type[Arguments]:
    """The arguments that a request's dataclass declares, or the wanted ones among them. `defaults` overrule its own."""
    declared: dict[str, Any] = {}
    for each in arguments_of(request):
        default = ... if each.default is MISSING else defaults.get(each.name, each.default)
        if wanted(each.about):
            declared[each.name] = (_forgiving(each), Field(default, description=each.about.description))
    return create_model(request.__name__, __base__=Arguments, **declared)


def _forgiving(argument: Declared) -> Any:
    """The argument's type, which also takes the other forms in which models send such a value."""
    if argument.type == Sequence[str] | None:
        return Annotated[list[str] | None, BeforeValidator(_as_list)]
    if argument.about.is_words:
        return Annotated[argument.type, BeforeValidator(_as_words)]
    if argument.type == int | None:
        return Annotated[argument.type, BeforeValidator(_without_number_sign)]
    if get_origin(argument.type) is Literal:
        return Annotated[argument.type, BeforeValidator(partial(_as_choice, argument.default))]
    return argument.type


def _as_list(value: object) -> object:
    """One text alone, or the list as JSON text."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if isinstance(listed := json.loads(value), list):
            return listed
    return [value]


def _as_words(value: object) -> object:
    return " ".join(value) if isinstance(value, list) and all(isinstance(word, str) for word in value) else value


def _without_number_sign(value: object) -> object:
    """Excerpts write a message's number as #12."""
    return value.strip().removeprefix("#") if isinstance(value, str) else value


def _as_choice(default: str, value: object) -> object:
    return value.strip().lower() or default if isinstance(value, str) else value


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Tool(Generic[A]):
    """`run` is called in a worker thread. A HistoryError from it becomes the tool's error text."""

    name: str
    description: str
    arguments: type[A]
    run: Callable[["Reader", A], str]
    writes: bool = False  # over HTTP it needs the scope for writing
    local_only: bool = False  # never offered over HTTP
    open_world: bool = False  # it may send text to a service
    hint: str = ""  # joins the server's instructions, which are all that a client sees before it loads a tool
    always_loaded: bool = False  # Claude Code shows the model only the names of the other tools, until it asks
    keywords: str = ""  # by which the model finds one of those

    def schema(self) -> dict[str, Any]:
        """The JSON schema, without what would only cost the model tokens."""
        schema = self.arguments.model_json_schema()
        schema["properties"] = {name: _trimmed(field) for name, field in schema["properties"].items()}
        return {key: value for key, value in schema.items() if key not in ("title", "description")}

    def call(self, reader: Callable[[], "Reader"], given: Mapping[str, Any]) -> str:
        """Check the arguments and run. An error names them as the schema does, not as the library does."""
        arguments = self.parse(given)
        try:
            return self.run(reader(), arguments)
        except InputError as error:
            message, typed = str(error), str(list(given.values()))
            for name, field in self.arguments.model_fields.items():
                if name not in typed:  # else the message may be quoting the caller
                    message = re.sub(rf"\b{name}\b", field.alias or name, message)
            raise InputError(message) from None

    def parse(self, given: Mapping[str, Any]) -> A:
        """Check a call's arguments, in either spelling. A null counts as left out. Raises InputError."""
        fields = self.arguments.model_fields
        spellings = {name: field.alias or name for name, field in fields.items()}
        numbers = [spellings[name] for name, field in fields.items() if field.annotation in (int, int | None)]
        known = list(spellings.values())
        values: dict[str, Any] = {}
        for spelling, value in given.items():
            name = spellings.get(spelling, spelling)
            if name not in known:
                raise InputError(f"{self.name} has no argument {one_line(name, 40)!r}; {_advice(name, known)}")
            if isinstance(value, bool) and name in numbers:
                raise InputError(f"{name} should be a number, not {str(value).lower()}.")
            if value is not None and values.setdefault(name, value) != value:
                raise InputError(f"{name} is given twice, in two spellings; give it once.")
        try:
            return self.arguments.model_validate(values)
        except ValidationError as error:
            raise InputError(" ".join(_fault(fault) for fault in error.errors()[:3])) from None


def _trimmed(field: dict[str, Any]) -> dict[str, Any]:
    choices = [choice for choice in field.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        field = choices[0] | {key: value for key, value in field.items() if key != "anyOf"}
    return {key: value for key, value in field.items() if key != "title" and (key != "default" or value)}


def _advice(name: str, known: list[str]) -> str:
    if not known:
        return "it takes none."
    plain = name[:60].lower().replace("_", "").replace("-", "")
    by_plain = {right.lower(): right for right in known}
    near = [right for right in known if plain in _SYNONYMS.get(right, ())]
    near += [by_plain[match] for match in difflib.get_close_matches(plain, by_plain, n=1)]
    return f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}."


def _fault(fault: Mapping[str, Any]) -> str:
    name = str(fault["loc"][0]) if fault["loc"] else "The arguments"
    if fault["type"] == "missing":
        return f"{name} is required."
    cause = fault["msg"].removeprefix("Value error, ").split(", unable to ")[0].rstrip(".")
    _, should, rest = cause.partition(" should ")
    return f"{name}{should}{rest}." if should else f"{name}: {cause}."
