PRAGMA user_version = 2;
PRAGMA journal_mode = WAL;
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
CREATE TABLE journal (
    project TEXT PRIMARY KEY,
    plan TEXT NOT NULL,  -- JSON
    committed INTEGER NOT NULL DEFAULT 0
);

INSERT INTO session VALUES ('f525c61290b2', '/ROOT/project', 'Translate a.txt', 'code', 11, 'b896f5e27f0695d80dea8b879ec8383f', 1799564535.1831574, 1799564536.183034);
INSERT INTO session VALUES ('c5f3983e4330', '/ROOT/project', 'Every kind', 'todo', 26, NULL, 1799564536.198864, 1799564536.35133);
INSERT INTO session VALUES ('26f41b7ae64e', '/ROOT/uncommitted', '', 'code', NULL, 'a6ece431719ccd457fd90f81d14cb704', 1799564536.560491, 1799564536.560491);
INSERT INTO session VALUES ('87bd21ece782', '/ROOT/committed', '', 'code', NULL, NULL, 1799564536.8060691, 1799564536.8060691);

INSERT INTO message VALUES (1, 'f525c61290b2', NULL, '{"frame": "", "text": "Translate a.txt", "attachments": [], "images": [], "context": "", "kind": "user"}', NULL);
INSERT INTO message VALUES (2, 'f525c61290b2', 1, '{"frame": "", "text": "", "thinking": "", "calls": [{"id": "call_e620d607", "name": "edit_file", "arguments": {"path": "a.txt", "old": "one", "new": "uno"}}], "model": "test", "usage": {"prompt_tokens": 105, "reply_tokens": 16, "prompt_seconds": 0.105, "reply_seconds": 0.32}, "complete": true, "context_tokens": 121, "kind": "reply"}', NULL);
INSERT INTO message VALUES (3, 'f525c61290b2', 2, '{"frame": "", "call": {"id": "call_e620d607", "name": "edit_file", "arguments": {"path": "a.txt", "old": "one", "new": "uno"}}, "text": "Edited a.txt.", "ok": true, "card": {"action": "edited", "path": "a.txt", "moved_from": null, "lines": null, "added": 1, "removed": 1, "warning": "", "kind": "file"}, "by_user": false, "kind": "result"}', '3d1389e47faefa0ed675ae567550694d');
INSERT INTO message VALUES (4, 'f525c61290b2', 3, '{"frame": "", "text": "Translated.", "thinking": "Spanish.", "calls": [], "model": "test", "usage": {"prompt_tokens": 174, "reply_tokens": 6, "prompt_seconds": 0.174, "reply_seconds": 0.12}, "complete": true, "context_tokens": 180, "kind": "reply"}', '3d1389e47faefa0ed675ae567550694d');
INSERT INTO message VALUES (5, 'f525c61290b2', 4, '{"frame": "", "text": "Accepted the changes to a.txt, the deletion of lib/obsolete.txt.", "level": "info", "action": null, "for_model": "Accepted the changes to a.txt, the deletion of lib/obsolete.txt.", "kind": "notice"}', NULL);
INSERT INTO message VALUES (6, 'f525c61290b2', 5, '{"frame": "", "text": "Accepted the changes to b.txt.", "level": "info", "action": null, "for_model": "Accepted the changes to b.txt.", "kind": "notice"}', NULL);
INSERT INTO message VALUES (7, 'f525c61290b2', 6, '{"frame": "", "text": "Answer twice", "attachments": [], "images": [], "context": "", "kind": "user"}', NULL);
INSERT INTO message VALUES (8, 'f525c61290b2', 7, '{"frame": "", "text": "First branch.", "thinking": "", "calls": [], "model": "test", "usage": {"prompt_tokens": 243, "reply_tokens": 4, "prompt_seconds": 0.243, "reply_seconds": 0.08}, "complete": true, "context_tokens": 247, "kind": "reply"}', NULL);
INSERT INTO message VALUES (9, 'f525c61290b2', 6, '{"frame": "", "text": "Answer twice", "attachments": [], "images": [], "context": "", "kind": "user"}', NULL);
INSERT INTO message VALUES (10, 'f525c61290b2', 9, '{"frame": "", "text": "Second branch: caf\u00e9 \u2615", "thinking": "", "calls": [], "model": "test", "usage": {"prompt_tokens": 243, "reply_tokens": 6, "prompt_seconds": 0.243, "reply_seconds": 0.12}, "complete": true, "context_tokens": 249, "kind": "reply"}', NULL);
INSERT INTO message VALUES (11, 'f525c61290b2', 10, '{"frame": "", "text": "Changes are pending.", "level": "info", "action": null, "for_model": "Changes are pending.", "kind": "notice"}', 'b896f5e27f0695d80dea8b879ec8383f');
INSERT INTO message VALUES (12, 'c5f3983e4330', NULL, '{"frame": "", "text": "Every kind", "attachments": [{"path": "a.txt", "start": 1, "end": 2}], "images": ["aW1hZ2U="], "context": "context", "kind": "user"}', NULL);
INSERT INTO message VALUES (13, 'c5f3983e4330', 12, '{"frame": "", "text": "text", "thinking": "thinking", "calls": [{"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}], "model": "test", "usage": {"prompt_tokens": 1, "reply_tokens": 2, "prompt_seconds": 3.5, "reply_seconds": 4.5}, "complete": false, "context_tokens": 5, "kind": "reply"}', NULL);
INSERT INTO message VALUES (14, 'c5f3983e4330', 13, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"action": "moved", "path": "b", "moved_from": "a", "lines": [1, 2], "added": 3, "removed": 4, "warning": "warning", "kind": "file"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (15, 'c5f3983e4330', 14, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"query": "query", "places": [{"path": "a.txt", "line": 1, "label": "label"}], "partial": true, "kind": "search"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (16, 'c5f3983e4330', 15, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"language": "python", "code": "print(1)", "status": "ran", "interpreter": "python3", "isolated": true, "network": true, "direct": true, "exit_code": 2, "output": "\u001b[1m1\n", "changed": ["changed"], "images": ["1.png"], "outputs": ["out.csv"], "notes": ["note"], "kind": "run"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (17, 'c5f3983e4330', 16, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"title": "table", "columns": ["name", "count"], "rows": [["a", 1], ["b", null]], "kind": "table"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (18, 'c5f3983e4330', 17, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"title": "record", "fields": {"name": "a", "count": 1.5}, "kind": "record"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (19, 'c5f3983e4330', 18, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"title": "image", "data": "aW1hZ2U=", "kind": "image"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (20, 'c5f3983e4330', 19, '{"frame": "", "call": {"id": "call_1", "name": "tool", "arguments": {"path": "a.txt", "nested": {"values": [1, null]}}}, "text": "result", "ok": false, "card": {"tasks": [{"title": "step", "status": "doing"}], "kind": "plan"}, "by_user": true, "kind": "result"}', NULL);
INSERT INTO message VALUES (21, 'c5f3983e4330', 20, '{"frame": "", "text": "notice", "level": "error", "action": "retry", "for_model": "for the model", "kind": "notice"}', NULL);
INSERT INTO message VALUES (22, 'c5f3983e4330', 21, '{"frame": "", "round": 2, "text": "critique", "approved": true, "model": "critic", "kind": "critique"}', NULL);
INSERT INTO message VALUES (23, 'c5f3983e4330', 22, '{"frame": "", "text": "compaction", "outputs_from": 3, "entries_from": 2, "summary": "summary", "kind": "compaction"}', NULL);
INSERT INTO message VALUES (24, 'c5f3983e4330', 23, '{"frame": "", "frames": [{"id": "frame-1", "name": "child", "title": "Child", "memory": {"key": 1}}], "for_model": "opened", "kind": "frames"}', NULL);
INSERT INTO message VALUES (25, 'c5f3983e4330', 24, '{"frame": "frame-1", "frames": [], "for_model": "closed", "kind": "frames"}', NULL);
INSERT INTO message VALUES (26, 'c5f3983e4330', 25, '{"frame": "", "before": {"todos": []}, "state": {"todos": [{"title": "Renew passport", "description": null, "due_date": "2026-03-01", "done": false}]}, "for_model": "added", "kind": "state"}', NULL);

INSERT INTO message_text (rowid, text) VALUES (1, 'Translate a.txt');
INSERT INTO message_text (rowid, text) VALUES (4, 'Translated.');
INSERT INTO message_text (rowid, text) VALUES (7, 'Answer twice');
INSERT INTO message_text (rowid, text) VALUES (8, 'First branch.');
INSERT INTO message_text (rowid, text) VALUES (9, 'Answer twice');
INSERT INTO message_text (rowid, text) VALUES (10, 'Second branch: café ☕');
INSERT INTO message_text (rowid, text) VALUES (12, 'Every kind');
INSERT INTO message_text (rowid, text) VALUES (13, 'text');

INSERT INTO setting VALUES ('', 'model', '"test"');
INSERT INTO setting VALUES ('/ROOT/project', 'state:todo', '{"todos": [{"title": "Renew passport", "description": null, "due_date": "2026-03-01", "done": false}]}');
INSERT INTO setting VALUES ('', 'options:tiny', '{"num_ctx": 4096, "think": "low", "temperature": 0.5, "dialect": "guided"}');
INSERT INTO setting VALUES ('', 'theme', '"dark"');
INSERT INTO setting VALUES ('', 'font_size', '13');
INSERT INTO setting VALUES ('/ROOT/project', 'checks', '"pytest -q"');
INSERT INTO setting VALUES ('/ROOT/project', 'session', '"f525c61290b2"');
INSERT INTO setting VALUES ('/ROOT/project', 'allowed_secrets', '[".env"]');
INSERT INTO setting VALUES ('f525c61290b2', 'draft.text', '"Unsent"');

INSERT INTO sent VALUES (2, compress('[{"model": "test:local", "messages": [{"role": "system", "content": "Edits files.\nBe brief."}, {"role": "user", "content": "Translate a.txt"}], "tools": [{"type": "function", "function": {"name": "edit_file", "description": "Replace the text old, which must occur once in the file, with new.", "parameters": {"type": "object", "properties": {"path": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"}}, "required": ["path", "old", "new"]}}}], "stream": true, "truncate": false, "shift": false, "think": false, "keep_alive": "30m", "options": {"num_ctx": 16384, "num_predict": 16384}}]'));
INSERT INTO sent VALUES (4, compress('[{"model": "test:local", "messages": [{"role": "system", "content": "Edits files.\nBe brief."}, {"role": "user", "content": "Translate a.txt"}, {"role": "assistant", "content": "", "tool_calls": [{"id": "call_e620d607", "function": {"name": "edit_file", "arguments": {"path": "a.txt", "old": "one", "new": "uno"}}}]}, {"role": "tool", "content": "Edited a.txt.", "tool_name": "edit_file", "tool_call_id": "call_e620d607"}], "tools": [{"type": "function", "function": {"name": "edit_file", "description": "Replace the text old, which must occur once in the file, with new.", "parameters": {"type": "object", "properties": {"path": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"}}, "required": ["path", "old", "new"]}}}], "stream": true, "truncate": false, "shift": false, "think": false, "keep_alive": "30m", "options": {"num_ctx": 16384, "num_predict": 16384}}]'));
INSERT INTO sent VALUES (8, compress('[{"model": "test:local", "messages": [{"role": "system", "content": "Edits files.\nBe brief."}, {"role": "user", "content": "Translate a.txt"}, {"role": "assistant", "content": "", "tool_calls": [{"id": "call_e620d607", "function": {"name": "edit_file", "arguments": {"path": "a.txt", "old": "one", "new": "uno"}}}]}, {"role": "tool", "content": "Edited a.txt.", "tool_name": "edit_file", "tool_call_id": "call_e620d607"}, {"role": "assistant", "content": "Translated."}, {"role": "user", "content": "[Deskmate] Accepted the changes to a.txt, the deletion of lib/obsolete.txt."}, {"role": "user", "content": "[Deskmate] Accepted the changes to b.txt."}, {"role": "user", "content": "Answer twice"}], "tools": [{"type": "function", "function": {"name": "edit_file", "description": "Replace the text old, which must occur once in the file, with new.", "parameters": {"type": "object", "properties": {"path": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"}}, "required": ["path", "old", "new"]}}}], "stream": true, "truncate": false, "shift": false, "think": false, "keep_alive": "30m", "options": {"num_ctx": 16384, "num_predict": 16384}}]'));
INSERT INTO sent VALUES (10, compress('[{"model": "test:local", "messages": [{"role": "system", "content": "Edits files.\nBe brief."}, {"role": "user", "content": "Translate a.txt"}, {"role": "assistant", "content": "", "tool_calls": [{"id": "call_e620d607", "function": {"name": "edit_file", "arguments": {"path": "a.txt", "old": "one", "new": "uno"}}}]}, {"role": "tool", "content": "Edited a.txt.", "tool_name": "edit_file", "tool_call_id": "call_e620d607"}, {"role": "assistant", "content": "Translated."}, {"role": "user", "content": "[Deskmate] Accepted the changes to a.txt, the deletion of lib/obsolete.txt."}, {"role": "user", "content": "[Deskmate] Accepted the changes to b.txt."}, {"role": "user", "content": "Answer twice"}], "tools": [{"type": "function", "function": {"name": "edit_file", "description": "Replace the text old, which must occur once in the file, with new.", "parameters": {"type": "object", "properties": {"path": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"}}, "required": ["path", "old", "new"]}}}], "stream": true, "truncate": false, "shift": false, "think": false, "keep_alive": "30m", "options": {"num_ctx": 16384, "num_predict": 16384}}]'));

INSERT INTO content VALUES ('e1a6aba17aa49aeca9ed5095477692b6', '', compress('one
'));
INSERT INTO content VALUES ('c04e49074408220eb4dfb5874aaba675', '', compress('uno
'));
INSERT INTO content VALUES ('df30e5c053f1478ee6e3eef32e3567a2', 'e1a6aba17aa49aeca9ed5095477692b6 c04e49074408220eb4dfb5874aaba675', compress('{"path": "a.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, 420]}'));
INSERT INTO content VALUES ('3d1389e47faefa0ed675ae567550694d', 'df30e5c053f1478ee6e3eef32e3567a2', compress('[null, "f525c61290b2", 0]'));
INSERT INTO content VALUES ('9093bab1d9bb02ec3dd15958a81a2143', '', compress('obsolete
'));
INSERT INTO content VALUES ('37b8b3f7f32477ab2888ab3bc92e0e65', '9093bab1d9bb02ec3dd15958a81a2143', compress('{"path": "lib/obsolete.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, null]}'));
INSERT INTO content VALUES ('0c5f0365efeb33d643aebe531be01e81', 'df30e5c053f1478ee6e3eef32e3567a2 37b8b3f7f32477ab2888ab3bc92e0e65', compress('[null, "f525c61290b2", 0]'));
INSERT INTO content VALUES ('f9e1a85cf21253595ff4daac2ace2c08', 'df30e5c053f1478ee6e3eef32e3567a2 37b8b3f7f32477ab2888ab3bc92e0e65', compress('[null, null, 0]'));
INSERT INTO content VALUES ('50345e2f0aaa748ce28cdc0eb910c7aa', '', compress('two
'));
INSERT INTO content VALUES ('f54ddd4bd6acb164454c245d6c468696', '', compress('dos
'));
INSERT INTO content VALUES ('4c0ac14f557904ac36837891618da181', '50345e2f0aaa748ce28cdc0eb910c7aa f54ddd4bd6acb164454c245d6c468696', compress('{"path": "b.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, 420]}'));
INSERT INTO content VALUES ('d3922363715489300e924bdbf8ed371c', '4c0ac14f557904ac36837891618da181', compress('[null, "f525c61290b2", 1]'));
INSERT INTO content VALUES ('c8d2fbee23f369231cb3442bef88493d', '4c0ac14f557904ac36837891618da181', compress('[null, null, 0]'));
INSERT INTO content VALUES ('65c12120407e024aea6615fcf6060ad5', 'f54ddd4bd6acb164454c245d6c468696 50345e2f0aaa748ce28cdc0eb910c7aa', compress('{"path": "b.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, 420]}'));
INSERT INTO content VALUES ('cfa8949eb37e48e60f4a6e460c9b986c', '65c12120407e024aea6615fcf6060ad5', compress('[null, null, 0]'));
INSERT INTO content VALUES ('aec22f9d738d2a9fe65736da8f869962', '', compress('def f(:
'));
INSERT INTO content VALUES ('34c64a95b65f11d33f97fea767ed18fb', 'aec22f9d738d2a9fe65736da8f869962', compress('{"path": "new/broken.py", "moved_from": null, "syntax_error": "line 1: invalid syntax", "conflict": null, "modes": [null, 420]}'));
INSERT INTO content VALUES ('a4cd28ed43964f16ebec4a98fa72d9dd', '34c64a95b65f11d33f97fea767ed18fb', compress('[null, "f525c61290b2", 2]'));
INSERT INTO content VALUES ('f9d6c282a22ab6ab6fc65450f8b00d91', '', compress('moved
'));
INSERT INTO content VALUES ('b7fc4688c449f7c067ea9a8bff48c8ba', 'f9d6c282a22ab6ab6fc65450f8b00d91 f9d6c282a22ab6ab6fc65450f8b00d91', compress('{"path": "renamed.txt", "moved_from": "old.txt", "syntax_error": null, "conflict": null, "modes": [420, 420]}'));
INSERT INTO content VALUES ('f5104c2febdbc04be7117d3a24115918', '34c64a95b65f11d33f97fea767ed18fb b7fc4688c449f7c067ea9a8bff48c8ba', compress('[null, "f525c61290b2", 2]'));
INSERT INTO content VALUES ('fe25aab9259d23eb384d49032b1ac32d', '50345e2f0aaa748ce28cdc0eb910c7aa', compress('{"path": "b.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, null]}'));
INSERT INTO content VALUES ('2848e6b4017e165f1ede1ae7bf438ebe', 'fe25aab9259d23eb384d49032b1ac32d 34c64a95b65f11d33f97fea767ed18fb b7fc4688c449f7c067ea9a8bff48c8ba', compress('[null, "f525c61290b2", 2]'));
INSERT INTO content VALUES ('618d763690b1c46f2fab208adfe6a30e', '', compress('true
'));
INSERT INTO content VALUES ('afceead28a470024861844ea60de75b0', '', compress('false
'));
INSERT INTO content VALUES ('f002b7830b510be79449620bbaa1f224', '618d763690b1c46f2fab208adfe6a30e afceead28a470024861844ea60de75b0', compress('{"path": "run.sh", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [493, 493]}'));
INSERT INTO content VALUES ('3c43d0076a7676222a3123eaefb2649b', 'fe25aab9259d23eb384d49032b1ac32d 34c64a95b65f11d33f97fea767ed18fb b7fc4688c449f7c067ea9a8bff48c8ba f002b7830b510be79449620bbaa1f224', compress('[null, "f525c61290b2", 2]'));
INSERT INTO content VALUES ('6d1a368ab209764ad58695d0bb7db5a9', '', compress('base
'));
INSERT INTO content VALUES ('1a1cf15eeb4842fed0c61e20530d5e74', '', compress('proposed
'));
INSERT INTO content VALUES ('61648127781b6277aaf17ead639f266f', '6d1a368ab209764ad58695d0bb7db5a9 1a1cf15eeb4842fed0c61e20530d5e74', compress('{"path": "conflict.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, 420]}'));
INSERT INTO content VALUES ('72ba80efdca4353253f237bf7441f8f2', 'fe25aab9259d23eb384d49032b1ac32d 61648127781b6277aaf17ead639f266f 34c64a95b65f11d33f97fea767ed18fb b7fc4688c449f7c067ea9a8bff48c8ba f002b7830b510be79449620bbaa1f224', compress('[null, "f525c61290b2", 2]'));
INSERT INTO content VALUES ('abe84358267712ef054db891fe22599b', '', compress('on disk
'));
INSERT INTO content VALUES ('e02cb582c058336b441c61f659cc6e28', 'abe84358267712ef054db891fe22599b 1a1cf15eeb4842fed0c61e20530d5e74 6d1a368ab209764ad58695d0bb7db5a9 1a1cf15eeb4842fed0c61e20530d5e74', compress('{"path": "conflict.txt", "moved_from": null, "syntax_error": null, "conflict": ["The same lines were changed on disk.", false], "modes": [420, 420, 420, 420]}'));
INSERT INTO content VALUES ('b896f5e27f0695d80dea8b879ec8383f', 'fe25aab9259d23eb384d49032b1ac32d e02cb582c058336b441c61f659cc6e28 34c64a95b65f11d33f97fea767ed18fb b7fc4688c449f7c067ea9a8bff48c8ba f002b7830b510be79449620bbaa1f224', compress('[null, "f525c61290b2", 2]'));
INSERT INTO content VALUES ('84544192f5545f554eaea819296df410', '', compress('before
'));
INSERT INTO content VALUES ('82b544859554194bac302f01e6f18cf4', '', compress('after
'));
INSERT INTO content VALUES ('109f5b6ee70af9c8975d1302bf71d84a', '84544192f5545f554eaea819296df410 82b544859554194bac302f01e6f18cf4', compress('{"path": "edited.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, 420]}'));
INSERT INTO content VALUES ('e50ff61cff06d7f1fc7170e9951f80be', '109f5b6ee70af9c8975d1302bf71d84a', compress('[null, "26f41b7ae64e", 0]'));
INSERT INTO content VALUES ('b213548bd0e5bbc0e1132998e434c247', '', compress('deleted
'));
INSERT INTO content VALUES ('8d0d2971e1e543879965bb7738bc8514', 'b213548bd0e5bbc0e1132998e434c247', compress('{"path": "lib/deleted.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [420, null]}'));
INSERT INTO content VALUES ('89937adf640abc0db04b9ace2733ec2d', '109f5b6ee70af9c8975d1302bf71d84a 8d0d2971e1e543879965bb7738bc8514', compress('[null, "26f41b7ae64e", 0]'));
INSERT INTO content VALUES ('9ec6d0a1dee6c113d4703f3c943d9c41', '', compress('created
'));
INSERT INTO content VALUES ('d4cc28407505d5f36c13aa107636f2d2', '9ec6d0a1dee6c113d4703f3c943d9c41', compress('{"path": "new/created.txt", "moved_from": null, "syntax_error": null, "conflict": null, "modes": [null, 420]}'));
INSERT INTO content VALUES ('a6ece431719ccd457fd90f81d14cb704', '109f5b6ee70af9c8975d1302bf71d84a 8d0d2971e1e543879965bb7738bc8514 d4cc28407505d5f36c13aa107636f2d2', compress('[null, "26f41b7ae64e", 0]'));
INSERT INTO content VALUES ('447a7cacc12055939a42100b6d32e8d7', '109f5b6ee70af9c8975d1302bf71d84a', compress('[null, "87bd21ece782", 0]'));
INSERT INTO content VALUES ('ef66737a56dc36679710955a5b4c5818', '109f5b6ee70af9c8975d1302bf71d84a 8d0d2971e1e543879965bb7738bc8514', compress('[null, "87bd21ece782", 0]'));
INSERT INTO content VALUES ('036c4c80ed57f2b9594ee242cdd98e0d', '109f5b6ee70af9c8975d1302bf71d84a 8d0d2971e1e543879965bb7738bc8514 d4cc28407505d5f36c13aa107636f2d2', compress('[null, "87bd21ece782", 0]'));
INSERT INTO content VALUES ('d85197b27368652c6dd3c6ce4707879f', '109f5b6ee70af9c8975d1302bf71d84a 8d0d2971e1e543879965bb7738bc8514 d4cc28407505d5f36c13aa107636f2d2', compress('[null, null, 0]'));

INSERT INTO accepted VALUES (1, '/ROOT/project', 'f525c61290b2', 'Translate a.txt', 1799564535.8157737, 17, '[["a.txt", "modified", 1, 1], ["lib/obsolete.txt", "deleted", 0, 1]]', '{"lib": 493}', 'f9e1a85cf21253595ff4daac2ace2c08', 'f9e1a85cf21253595ff4daac2ace2c08', 0);
INSERT INTO accepted VALUES (2, '/ROOT/project', 'f525c61290b2', 'Translate a.txt', 1799564535.9069169, 8, '[["b.txt", "modified", 1, 1]]', '{}', 'c8d2fbee23f369231cb3442bef88493d', 'cfa8949eb37e48e60f4a6e460c9b986c', 1);
INSERT INTO accepted VALUES (3, '/ROOT/committed', '87bd21ece782', '', 1799564536.9157555, 29, '[["edited.txt", "modified", 1, 1], ["lib/deleted.txt", "deleted", 0, 1], ["new/created.txt", "created", 1, 0]]', '{"lib": 493}', 'd85197b27368652c6dd3c6ce4707879f', 'd85197b27368652c6dd3c6ce4707879f', 0);

INSERT INTO journal VALUES ('/ROOT/uncommitted', '{"steps": [{"path": "lib/deleted.txt", "spare": "lib/.deskmate-tmp-1bbb75379e54-0", "existed": true, "content": null}, {"path": "edited.txt", "spare": ".deskmate-tmp-1bbb75379e54-1", "existed": true, "content": "82b544859554194bac302f01e6f18cf4"}, {"path": "new/created.txt", "spare": ".deskmate-tmp-1bbb75379e54-2", "existed": false, "content": "9ec6d0a1dee6c113d4703f3c943d9c41"}], "before": {"lib": 493}, "wanted": {}}', 0);
INSERT INTO journal VALUES ('/ROOT/committed', '{"steps": [{"path": "lib/deleted.txt", "spare": "lib/.deskmate-tmp-07758d8641bd-0", "existed": true, "content": null}, {"path": "edited.txt", "spare": ".deskmate-tmp-07758d8641bd-1", "existed": true, "content": "82b544859554194bac302f01e6f18cf4"}, {"path": "new/created.txt", "spare": ".deskmate-tmp-07758d8641bd-2", "existed": false, "content": "9ec6d0a1dee6c113d4703f3c943d9c41"}], "before": {"lib": 493}, "wanted": {}}', 1);
