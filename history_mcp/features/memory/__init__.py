"""Opt-in memory: notes, facts and documents, indexed and searched by the same code as history.

The user's files are the original. A second, disposable store mirrors them, with one "conversation" for each item.
Tools and commands go through access.py, which opens memory.py. That and the parsers need the extra `memory`.
"""
