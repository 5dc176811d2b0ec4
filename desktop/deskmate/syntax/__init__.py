"""Languages, parsers, syntax checks and symbols."""
