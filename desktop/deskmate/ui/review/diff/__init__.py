"""The virtualized diff view: row model, text layout and painting."""
