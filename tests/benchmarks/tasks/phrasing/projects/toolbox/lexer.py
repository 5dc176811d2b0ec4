def tokenize(source):
    return source.split()
