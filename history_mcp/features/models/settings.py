"""The tables `[chat]`, `[embeddings]` and `[ask]`, and each service's defaults."""

import re
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator
from pydantic_core import PydanticCustomError

from history_mcp.core.errors import SettingsError
from history_mcp.core.settings import Settings
from history_mcp.core.text import one_line
from history_mcp.features.models.endpoint import OPENAI, BaseUrl, Endpoint, KeyVariable, Provider
from history_mcp.features.models.shell import gcloud
from history_mcp.features.models.shell.rules import CommandRule, parse_rule

Use = Literal["remember", "recall", "ask"]

PROVIDERS = {
    "openai": OPENAI,
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": Provider("http://localhost:11434/v1"),
    "lmstudio": Provider("http://localhost:1234/v1"),
}
# Local servers often load a model with a small window, and Ollama silently cuts a longer prompt.
_LOCAL_CONTEXT_TOKENS, _HOSTED_CONTEXT_TOKENS = 4096, 32_000
_MOST_REPLY_TOKENS = 4096
_BYTES_A_TOKEN = 3  # prose has about 4; code, ids and CJK about 3
_SENT = {
    "remember": "the text to remember, with your notes and facts",
    "recall": "recall's queries, with your notes, facts and documents",
    "ask": "ask's questions, with the conversations, notes and documents that it reads",
}

# People write "LM Studio" for lmstudio, and one value where a list is meant.
_ANY_SPELLING = BeforeValidator(lambda name: re.sub(r"[\W_]", "", name.lower()) if isinstance(name, str) else name)
_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_WORDS = BeforeValidator(lambda text: text.lower().replace(",", " ").split() if isinstance(text, str) else text)


class ChatOptions(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    service: Annotated[Literal["openai", "openrouter", "ollama", "lmstudio"] | None, _ANY_SPELLING] = None
    model: str = Field("", max_length=200)
    base_url: BaseUrl = ""
    api_key_env: KeyVariable = ""
    use_for: Annotated[tuple[Use, ...], _WORDS] = get_args(Use)
    context_tokens: int | None = Field(None, ge=4096, le=2_000_000)
    reply_tokens: int | None = Field(None, ge=64)
    timeout: float = Field(45, gt=0, le=3600)


class ChatTarget(NamedTuple):
    """The options with every default filled in."""

    options: ChatOptions
    endpoint: Endpoint
    reply_tokens: int
    room: int  # the most bytes of text in one request

    @classmethod
    def load(cls, settings: Settings) -> "ChatTarget":
        """Raises SettingsError."""
        options, place = settings.section("chat", ChatOptions), f"{settings.config_path}: [chat]"
        # A model's name alone must not send history to a provider that the user never chose.
        if not (options.service or options.base_url):
            raise SettingsError(f"{place} names no service; set service ({', '.join(PROVIDERS)}) or base_url.")
        if not options.model:
            raise SettingsError(f"{place} names no model; set model to the service's name for one.")
        by_url = {provider.url: provider for provider in PROVIDERS.values()}
        provider = by_url.get(options.base_url.rstrip("/")) or PROVIDERS[options.service or "openai"]
        endpoint = Endpoint.of(provider, options.base_url, options.api_key_env)
        is_local = endpoint.is_loopback or not provider.key_variable
        context = options.context_tokens or (_LOCAL_CONTEXT_TOKENS if is_local else _HOSTED_CONTEXT_TOKENS)
        reply = options.reply_tokens or min(context // 4, _MOST_REPLY_TOKENS)
        if reply > context // 4:
            raise SettingsError(f"{place} reply_tokens is over a quarter of context_tokens ({context:,}); raise that.")
        return cls(options, endpoint, reply, (context - reply) * _BYTES_A_TOKEN)

    @property
    def name(self) -> str:
        return f"{self.options.model} at {self.endpoint.host}"


class EmbeddingDefaults(NamedTuple):
    model: str
    provider: Provider
    most_texts: int


# A service's name is also that of its extra.
SERVICES = {
    # 2,048 texts and 300,000 tokens a request. 128 chunks are within that even at four tokens a character.
    "openai": EmbeddingDefaults("text-embedding-3-small", OPENAI, 128),
    "cohere": EmbeddingDefaults(
        "embed-english-v3.0", Provider("https://api.cohere.com", "CO_API_KEY", ("CO_API_URL",)), 96
    ),
    # One text a request, so this is only how many are saved together. boto3 finds the address and the credentials.
    "bedrock": EmbeddingDefaults(
        "amazon.titan-embed-text-v2:0", Provider("", "", ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")), 16
    ),
}


class EmbeddingOptions(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)

    service: Annotated[Literal["openai", "cohere", "bedrock"], _ANY_SPELLING]
    model: str = ""
    base_url: BaseUrl = ""
    api_key_env: KeyVariable = ""
    region: str = ""
    dimensions: int | None = Field(None, ge=2, le=16384)
    batch_size: int | None = Field(None, ge=1)
    timeout: float = Field(60, gt=0, le=3600)
    query_timeout: float = Field(3, gt=0, le=60)


class EmbeddingTarget(NamedTuple):
    """The options with every default filled in."""

    options: EmbeddingOptions
    model: str
    endpoint: Endpoint
    batch_size: int

    @classmethod
    def of(cls, options: EmbeddingOptions) -> "EmbeddingTarget":
        service = SERVICES[options.service]
        key_variable = service.provider.key_variable and options.api_key_env  # Bedrock takes no key
        return cls(
            options,
            options.model or service.model,
            Endpoint.of(service.provider, options.base_url, key_variable),
            min(options.batch_size or service.most_texts, service.most_texts),
        )

    @property
    def host(self) -> str:
        return self.endpoint.host or f"Amazon Bedrock ({self.options.region or 'your default AWS region'})"


class AskOptions(BaseModel):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    steps: int = Field(6, ge=0, le=30)
    timeout: float = Field(120, gt=0, le=3600)
    presets: Annotated[tuple[Literal["gcloud"], ...], _ONE_OR_MANY] = ()
    commands: Annotated[tuple[str, ...], _ONE_OR_MANY] = Field((), max_length=100)
    pass_env: Annotated[tuple[KeyVariable, ...], _ONE_OR_MANY] = ()
    command_timeout: float = Field(30, gt=0, le=600)

    @field_validator("commands")
    @classmethod
    def _check_commands(cls, commands: tuple[str, ...]) -> tuple[str, ...]:
        for usage in commands:
            try:
                parse_rule(usage)
            except ValueError as error:
                words = {"usage": one_line(" ".join(usage.split()[:3]), 60), "cause": str(error)}
                raise PydanticCustomError("command", "in `{usage}`, {cause}", words) from None
        return commands

    def rules(self) -> list[CommandRule]:
        return [
            *(gcloud.RULES if self.presets else ()),
            *(gcloud.with_environment(parse_rule(usage)) for usage in self.commands),
        ]

    def usage(self) -> str:
        """The allow-list, as a model is told it."""
        return "\n".join([gcloud.SUMMARY, *self.commands] if self.presets else self.commands)


def describe_chat(settings: Settings) -> list[str]:
    """What goes where, for `status`. It opens no connection."""
    try:
        target = ChatTarget.load(settings)
        uses = target.options.use_for
        sent = "; ".join(what for use, what in _SENT.items() if use in uses) or "nothing, since use_for is empty"
        lines = [f"The chat model {target.name} is sent, {target.endpoint.protection}: {sent}."]
    except SettingsError as error:
        return [f"The chat model cannot be used: {error}"]
    try:
        options = settings.section("ask", AskOptions)
        allowed = [*(f"the preset {name}" for name in options.presets), *options.commands]
        if allowed and "ask" in uses:
            lines.append(f"`ask` may run these, never over HTTP, and sends their output too: {'; '.join(allowed)}.")
        target.endpoint.key()
    except SettingsError as error:
        lines.append(str(error))
    return lines
