def go_up():
    return 1


def go_down():
    return 1


def remove_a():
    return 1


def remove_b():
    return 1


def first():
    tmp = 1
    return tmp * tmp


def second(tmp):
    return tmp
