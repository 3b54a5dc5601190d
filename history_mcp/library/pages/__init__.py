"""Selecting from one conversation: its outline, an exchange, the matches of a query, or a hand-off."""
