from reader import get_all


def write_rows(file):
    file.writelines(get_all())
