"""The text of get_conversation: what library/pages/ has selected, within a budget of characters."""
