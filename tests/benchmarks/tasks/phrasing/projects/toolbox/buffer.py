class Buffer:
    MOST_LINES = 800

    def __init__(self, save):
        self.lines = []
        self.save = save

    def flush(self):
        if len(self.lines) >= self.MOST_LINES:
            self.save(self.lines)
