def third(n):
    return n / 3


def half(n):
    return n / 2


def double(x):
    y = x + 1
    return y * 2


def total(items, rate, notes):
    result = sum(items) / rate
    notes.append(10)
    notes.append(11)
    notes.append(12)
    notes.append(13)
    notes.append(14)
    notes.append(15)
    notes.append(16)
    notes.append(17)
    notes.append(18)
    notes.append(19)
    notes.append(20)
    notes.append(21)
    notes.append(22)
    notes.append(23)
    return result


def scale_all(values, factor):
    return [value / factor for value in values]


def area(r):
    return 3 * r * r
