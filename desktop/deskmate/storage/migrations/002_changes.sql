-- Immutable and named by their hash: file contents, the changes that refer to them, and revisions.
CREATE TABLE content (
    id TEXT PRIMARY KEY,
    refs TEXT NOT NULL,  -- the ids that this content keeps alive, separated by spaces
    data BLOB NOT NULL  -- compressed
);

CREATE TABLE accepted (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    session TEXT,
    label TEXT NOT NULL,
    time REAL NOT NULL,
    size INTEGER NOT NULL,
    files TEXT NOT NULL,  -- JSON: path and line counts, for listing
    folders TEXT NOT NULL,  -- JSON: the modes of the folders that were there before
    revision TEXT NOT NULL,  -- what was accepted
    written TEXT,  -- what the last accept, undo or redo wrote; the next one reverses exactly that
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX accepted_by_project ON accepted (project, id);

-- A write to a project that is under way, or was interrupted.
CREATE TABLE journal (
    project TEXT PRIMARY KEY,
    plan TEXT NOT NULL,  -- JSON
    committed INTEGER NOT NULL DEFAULT 0
);
