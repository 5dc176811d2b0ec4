"""SQLite: sessions, settings and the content of pending changes."""
