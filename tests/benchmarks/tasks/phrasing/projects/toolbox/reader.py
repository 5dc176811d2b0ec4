def get_all():
    return ["row"]
