"""What every part shares: the vocabulary, results, errors, settings and a few helpers."""

__version__ = "0.3.0"
