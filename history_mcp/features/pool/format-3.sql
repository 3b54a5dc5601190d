-- The row policies hold for the owner too, unless the owner is a superuser.
SELECT set_config('history_mcp.tenants', array_to_string(permitted(NULL, true), ','), true);

-- From this format on, `source` is only a coding agent. A row of `stores` is one store of one machine.
ALTER TABLE sources RENAME TO stores;
ALTER TABLE stores RENAME store TO local_id;
ALTER TABLE claims RENAME source TO store;
ALTER TABLE forgettings RENAME source TO store;
ALTER TABLE forgettings RENAME mark TO name_hash;
ALTER TABLE conversations RENAME source TO store;
ALTER TABLE conversations RENAME source_name TO source;
ALTER TABLE conversations RENAME mark TO name_hash;
ALTER TABLE conversations RENAME places TO ids_used;
ALTER TABLE messages RENAME sort TO action;
ALTER TABLE messages RENAME digest TO text_hash;
ALTER TABLE vectors RENAME digest TO text_hash;

ALTER TABLE messages
    ADD branch text NOT NULL DEFAULT '',
    ADD parts bytea,                        -- packed as in store/parts.py
    ADD compacted boolean NOT NULL DEFAULT false;
CREATE INDEX ON messages (conversation) WHERE compacted;
CREATE INDEX ON messages (conversation) WHERE role = 'user' AND agent = '';

-- Tokens by reply. Each store has its own rows, so that they leave the pool with that store's messages.
CREATE TABLE usage (
    conversation bigint, store bigint, reply bigint, tenant text NOT NULL, model text NOT NULL, time bigint NOT NULL,
    branch text NOT NULL, input bigint NOT NULL, output bigint NOT NULL, cache_write bigint NOT NULL,
    cache_read bigint NOT NULL, PRIMARY KEY (conversation, store, reply)
);

-- As in the store's format 3, but `name` is a hash. `body` is compressed already.
CREATE TABLE file_contents (hash bigint, tenant text, body bytea NOT NULL, PRIMARY KEY (hash, tenant));
ALTER TABLE file_contents ALTER body SET STORAGE EXTERNAL;
CREATE TABLE file_evidence (message bigint NOT NULL, name bigint NOT NULL, content bigint NOT NULL, tenant text NOT NULL);
CREATE INDEX ON file_evidence (message);
CREATE INDEX ON file_evidence (name);
CREATE INDEX ON file_evidence (content) WHERE content != 0;

DO $$ DECLARE name text; BEGIN
    FOREACH name IN ARRAY '{usage, file_contents, file_evidence}'::text[] LOOP
        EXECUTE format($each$
            ALTER TABLE %1$I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
            CREATE POLICY reading ON %1$I FOR SELECT USING (tenant = ANY ((SELECT in_force(false))::text[]));
            CREATE POLICY adding ON %1$I FOR INSERT WITH CHECK (tenant = ANY ((SELECT in_force(true))::text[]));
            CREATE POLICY changing ON %1$I FOR UPDATE USING (tenant = ANY ((SELECT in_force(true))::text[]));
            CREATE POLICY deleting ON %1$I FOR DELETE USING (tenant = ANY ((SELECT in_force(true))::text[]));
            GRANT SELECT, INSERT, UPDATE, DELETE ON %1$I TO history_mcp_user;
        $each$, name);
    END LOOP;
END $$;

-- Each machine goes over its conversations and messages again, and sends what earlier formats did not carry.
ALTER TABLE stores ADD outdated boolean NOT NULL DEFAULT false;
UPDATE stores SET outdated = true, revision = -1 WHERE kind = 'history';
-- A machine may never push again. upgrading.py gives its messages what their text tells.
UPDATE conversations SET outdated = true WHERE kind = 'history';
