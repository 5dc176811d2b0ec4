"""The project directory: path rules, secrets, encodings and file watching."""
