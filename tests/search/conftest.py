import pytest

from history_mcp.views.hits import render_hits


class Asker:
    """Searches the box's history, which is read at the first question."""

    def __init__(self, box):
        self.box = box
        self.opened = None

    @property
    def history(self):
        self.opened = self.opened or self.box.history()
        return self.opened

    def result(self, query="", **arguments):
        return self.history.search(query, **arguments)

    def ids(self, query="", **arguments):
        return [hit.conversation.id for hit in self.result(query, **arguments).hits]

    def matching(self, query="", **arguments):
        return {hit.conversation.id for hit in self.result(query, **arguments).hits if not hit.partial}

    def text(self, query="", **arguments):
        return render_hits(self.result(query, **arguments))

    def marked(self, query="", **arguments):
        """The stretches that the excerpts highlight."""
        excerpts = [each for hit in self.result(query, **arguments).hits for each in hit.excerpts]
        return [each.text[start:end] for each in excerpts for start, end in each.highlights]


@pytest.fixture
def ask(box):
    return Asker(box)
