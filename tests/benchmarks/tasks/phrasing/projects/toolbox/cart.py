class Cart:
    def __init__(self):
        self.items = []

    def total(self):
        """Sum of the prices."""
        # Prices are in cents.
        return sum(self.items)


class Order:
    def total(self):
        return 0
