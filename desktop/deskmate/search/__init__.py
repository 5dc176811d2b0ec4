"""Code search by symbol, keyword and embedding, and the project summary."""
