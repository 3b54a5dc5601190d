"""The pool: one PostgreSQL database that several machines push to and several servers answer from.

A push reads the local store (outbox.py), in steps (pusher.py), merges each step with what other machines have pushed
(merger.py) and writes it (writer.py). A server's tools (tools.py) read through storage.py, snapshot.py and meaning.py.

In the SQL, `OFFSET 0` keeps PostgreSQL from turning a subquery into a join, so that it makes one index look-up a row.
"""
