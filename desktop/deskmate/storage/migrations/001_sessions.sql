CREATE TABLE session (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    title TEXT NOT NULL DEFAULT '',
    assistant TEXT NOT NULL DEFAULT 'code',
    head INTEGER,  -- the last message of the branch in use
    revision TEXT,  -- the pending changes
    created REAL NOT NULL DEFAULT 0,
    updated REAL NOT NULL DEFAULT 0
);
CREATE INDEX session_by_project ON session (project, updated);

CREATE TABLE message (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session TEXT NOT NULL REFERENCES session (id) ON DELETE CASCADE,
    parent INTEGER,
    body TEXT NOT NULL,  -- JSON
    revision TEXT  -- the pending changes as they stood at this message
);
CREATE INDEX message_by_session ON message (session);

-- A row's id is its message's id.
CREATE VIRTUAL TABLE message_text USING fts5 (text, tokenize = 'unicode61 remove_diacritics 2');
CREATE TRIGGER forget_message_text AFTER DELETE ON message BEGIN
    DELETE FROM message_text WHERE rowid = old.id;
END;

CREATE TABLE setting (
    scope TEXT NOT NULL,  -- empty, a project's folder or a session's id
    key TEXT NOT NULL,
    value TEXT NOT NULL,  -- JSON
    PRIMARY KEY (scope, key)
);

CREATE TABLE sent (
    message INTEGER PRIMARY KEY REFERENCES message (id) ON DELETE CASCADE,
    requests BLOB NOT NULL  -- the requests behind the message, as compressed JSON
);
