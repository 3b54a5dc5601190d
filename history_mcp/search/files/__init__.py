"""The files that agents changed: their versions, and who wrote each line. Only blame.py and code.py need numpy."""
