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

-- Texts of files, masked and compressed with zlib, under their `content_hash`. See store/contents.py.
CREATE TABLE file_contents (hash INTEGER PRIMARY KEY, body BLOB NOT NULL);

-- A message whose parts have evidence on a file of that name. `content` is the hash of a text that it needs, or 0.
CREATE TABLE file_evidence (
    message INTEGER NOT NULL, name TEXT NOT NULL, content INTEGER NOT NULL, PRIMARY KEY (message, name, content)
) WITHOUT ROWID;
CREATE INDEX file_evidence_by_name ON file_evidence (name);
CREATE INDEX file_evidence_by_content ON file_evidence (content) WHERE content != 0;

CREATE TRIGGER on_removal_of_evidence AFTER DELETE ON messages WHEN old.parts NOTNULL BEGIN
    DELETE FROM file_evidence WHERE message = old.id;
END;
CREATE TRIGGER on_last_use_of_content AFTER DELETE ON file_evidence WHEN old.content != 0 BEGIN
    DELETE FROM file_contents WHERE hash = old.content
        AND NOT EXISTS (SELECT 1 FROM file_evidence WHERE content = old.content AND content != 0);
END;

-- Live files are read again, for what earlier formats did not keep.
UPDATE readings SET parser = 0, stamp = '' WHERE path NOTNULL;
