"""The model services' declarations to the application."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from history_mcp.core.results import Status
from history_mcp.features.base import Feature, Host, Offer
from history_mcp.features.memory.feature import MemoryFeature

if TYPE_CHECKING:
    from history_mcp.features.models.assistant import ChatAssistant
    from history_mcp.vectors.embedder import Embedder, Service


class ModelsFeature(Feature):
    name = "models"
    builds_on = ("memory",)
    tables = {"chat": ("model",), "embeddings": ("model",), "ask": ()}  # noqa: RUF012

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.has_chat = self.settings.has_table("chat", "service", "base_url")
        self.memory = host.feature(MemoryFeature)
        if self.has_chat:
            self.memory.make_assistant = lambda: self.assistant

    @staticmethod
    def table_shapes() -> Mapping[str, type]:
        from history_mcp.features.models import settings

        return {"chat": settings.ChatOptions, "embeddings": settings.EmbeddingOptions, "ask": settings.AskOptions}

    @cached_property
    def assistant(self) -> "ChatAssistant":
        from history_mcp.features.models.assistant import ChatAssistant

        return ChatAssistant(self.settings)

    def serve(self, offer: Offer) -> Offer:
        if not self.has_chat:
            return offer

        from history_mcp.features.models.tools import with_model

        self.assistant.caller = offer.caller
        return offer._replace(tools=with_model(offer.tools, self.assistant, self.memory.access))

    def embedding_service(self) -> "Service | None":
        return self._open_embedder if self.settings.has_table("embeddings", "service") else None

    def amend_status(self, status: Status) -> Status:
        if not self.has_chat:
            return status

        from history_mcp.features.models.settings import describe_chat

        return replace(status, chat=tuple(describe_chat(self.settings)))

    def _open_embedder(self) -> "Embedder":
        from history_mcp.features.models.embeddings.hosted import HostedModel

        return HostedModel(self.settings)


FEATURE = ModelsFeature
