"""The keyword index, which is a Whoosh index.

Whoosh opens it and looks up terms. But Whoosh's writer and matchers run Python code for every posting, so we write
segments in bulk, and decode a term's postings straight into arrays. Searches are parsed and ranked in `search`.
"""

import warnings

# Whoosh dates from 2016, and Python warns of its escapes as it first compiles it.
warnings.filterwarnings("ignore", module=r".*[/\\]whoosh[/\\]")
