from time import sleep


def back_off():
    sleep(2)
