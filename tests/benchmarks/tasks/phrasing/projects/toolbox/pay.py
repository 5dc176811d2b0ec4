class Account:
    def __init__(self, total, frozen=False):
        self.total = total
        self.frozen = frozen

    def take(self, amount):
        self.total -= amount


ACCOUNTS = {}


def pay(name, price):
    account = ACCOUNTS[name]
    account.take(price)


def draw(name, amount):
    account = ACCOUNTS[name]
    account.take(amount)
