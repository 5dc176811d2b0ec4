def fixed(n):
    return n
