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
CREATE INDEX usage_by_reply ON usage (reply);

-- Prompts are counted from this index alone, without reading their rows.
CREATE INDEX messages_prompts ON messages (conversation, agent, role, time, branch, identity)
    WHERE role = 'user' AND action != 'question';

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

-- A reading no longer replaces an earlier one. It is `unsettled` until its conversation has been renumbered.
ALTER TABLE readings RENAME replaces TO unsettled;
UPDATE readings SET unsettled = NULL;
ALTER TABLE messages ADD preview INTEGER NOT NULL DEFAULT 0;  -- its whole text was in a side file that is gone
DROP INDEX messages_by_source;
CREATE INDEX messages_by_reading ON messages (reading, number);
CREATE INDEX messages_by_origin ON messages (conversation, origin);

-- `replaced` is a time. See store/former.py.
CREATE TABLE former_texts (
    conversation INTEGER NOT NULL, hash INTEGER NOT NULL, replaced INTEGER NOT NULL, PRIMARY KEY (conversation, hash)
) WITHOUT ROWID;

-- A message gets a new id with a new number, so that followers learn of it.
CREATE TRIGGER on_move AFTER UPDATE OF id ON messages BEGIN
    INSERT INTO removals (message) VALUES (old.id);
    UPDATE file_uses SET message = new.id WHERE message = old.id;
    UPDATE file_evidence SET message = new.id WHERE message = old.id;
    UPDATE commits SET message = new.id WHERE message = old.id;
    UPDATE pull_requests SET message = new.id WHERE message = old.id;
END;

-- These two hold paths, with a zero byte between them. See store/visibility.py.
ALTER TABLE conversations ADD visited BLOB NOT NULL DEFAULT x'';  -- folders other than its project that it worked in
ALTER TABLE conversations ADD remote INTEGER NOT NULL DEFAULT 0;  -- the hash of its git remote's address, where recorded
ALTER TABLE conversations ADD config_folders BLOB NOT NULL DEFAULT x'';
CREATE INDEX conversations_by_config_folders ON conversations (config_folders);

-- The path of a live Claude Code transcript tells its config folder.
UPDATE conversations SET config_folders = coalesce((
    SELECT substr(path, 1, place - 1) FROM (
        SELECT path, instr(path, CAST('/projects/' || folder || '/' AS BLOB)) AS place FROM readings
        WHERE conversation = key AND path NOTNULL AND NOT rebuilt
    ) WHERE place
), x'') WHERE source = 'claude-code' AND folder != '';
-- An archived conversation is taken to be from the one folder that its project's live ones are from, or that all are.
CREATE TEMP TABLE placed AS SELECT DISTINCT project, config_folders FROM conversations WHERE config_folders != x'';
UPDATE conversations SET config_folders = coalesce(
    (SELECT min(config_folders) FROM placed WHERE project = conversations.project GROUP BY project HAVING count(*) = 1),
    (SELECT iif(count(DISTINCT config_folders) = 1, min(config_folders), NULL) FROM placed),
    x''
) WHERE source = 'claude-code' AND config_folders = x'' AND started NOTNULL;
DROP TABLE placed;

-- Of a forgotten conversation: a hash of its project, and its first and last time. See store/prompts.py.
ALTER TABLE conversations ADD forgotten_span TEXT NOT NULL DEFAULT '';
-- Earlier formats kept no span. So theirs is any project (0), up to the last prompt that was read from the log.
UPDATE conversations SET forgotten_span = coalesce(
    (SELECT '0 0 ' || max(CAST(state AS INTEGER)) FROM readings WHERE conversation IS NULL), ''
) WHERE forgotten;

-- Masking again now reaches more than it did.
DELETE FROM meta WHERE key = 'masked_with';

-- Live files are read again, for what earlier formats did not keep.
UPDATE readings SET parser = 0, stamp = '' WHERE path NOTNULL;
