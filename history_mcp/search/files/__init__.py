"""The files that agents changed: their versions, and who wrote each line. Nothing here needs numpy but code.py."""
