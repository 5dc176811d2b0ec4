"""The on-disk index: its database, scanner and embeddings."""
