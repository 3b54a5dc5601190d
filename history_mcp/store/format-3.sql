-- A reading is one pass over one file, from its start.
ALTER TABLE sources RENAME TO readings;
ALTER TABLE messages RENAME source TO reading;
ALTER TABLE chains RENAME source TO reading;
ALTER TABLE titles RENAME source TO reading;
ALTER TABLE leaves RENAME source TO reading;

ALTER TABLE messages RENAME sort TO action;
ALTER TABLE messages RENAME digest TO text_hash;
ALTER TABLE messages ADD parts BLOB;                            -- see store/parts.py
ALTER TABLE messages ADD compacted INTEGER NOT NULL DEFAULT 0;  -- its thread was compacted just before it
CREATE INDEX messages_compacted ON messages (conversation) WHERE compacted;

-- `reply` is the hash of the reply's id, which a copy of the conversation repeats.
CREATE TABLE usage (
    conversation INTEGER NOT NULL, reply INTEGER NOT NULL, model TEXT NOT NULL, time INTEGER NOT NULL,
    branch TEXT NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL, cache_write INTEGER NOT NULL,
    cache_read INTEGER NOT NULL, PRIMARY KEY (conversation, reply)
) WITHOUT ROWID;

-- Live files are read again, for what earlier formats did not keep.
UPDATE readings SET parser = 0, stamp = '' WHERE path NOTNULL;
