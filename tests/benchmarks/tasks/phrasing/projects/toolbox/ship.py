FEE = 3


def cost(weight):
    return weight + FEE
