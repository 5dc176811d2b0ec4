from time import sleep


def nap(span, used):
    sleep(max(span - used, 0))


def wait(seconds=1):
    sleep(seconds)
