class Pool:
    """Keeps connections open."""

    def __init__(self, size=4, port=5432):
        self.size = size
        self.port = port
        self.open = {}

    def is_over_size(self):
        return len(self.open) > self.size
