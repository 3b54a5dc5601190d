"""What `search --group message` prints."""

from history_mcp.search.results import SearchResult
from history_mcp.views.console import emit, in_terminal, remark
from history_mcp.views.messages import entry_lines, message_entries, messages_heading, next_messages

_TERMINAL_CHARS, _PIPE_CHARS = 600, 20_000  # of one message


def print_messages(result: SearchResult) -> None:
    if not result.hits:
        remark([messages_heading(result)])
    elif in_terminal():
        from history_mcp.cli.terminal.lists import print_message_list

        print_message_list(result, _TERMINAL_CHARS)
    else:
        emit(messages_heading(result))
        for entry in message_entries(result):
            emit("\n".join(entry_lines(entry, _PIPE_CHARS)))
    more = [f"Next page: --offset {offset}"] if (offset := next_messages(result)) else []
    remark([*more, *result.notices])
