MAX_USERS = 12
LIMIT = 3


def is_full(users):
    return len(users) > MAX_USERS


def low():
    return 1


def high():
    return 9


def check(n):
    if n > LIMIT:
        raise ValueError("bad size")
