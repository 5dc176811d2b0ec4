"""The message input: prompt editor, completion, drafts and the send queue."""
