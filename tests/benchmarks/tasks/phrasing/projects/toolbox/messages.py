def describe_record(record):
    if record.get("width") == 0:
        return "zero field: width"
    if record.get("height") == 0:
        return "zero field: height"
    if record.get("depth") == 0:
        return "zero field: depth"
    if record.get("weight") == 0:
        return "zero field: weight"
    if record.get("count") == 0:
        return "zero field: count"
    if record.get("price") == 0:
        return "zero field: price"
    if record.get("volume") == 0:
        return "zero field: volume"
    return "valid"


def flags(plain, safe):
    messages = []
    if plain:
        messages.append("is plain")
    if safe:
        messages.append("is plain")
    return messages


def run_job(job, jobs):
    if job not in jobs:
        raise KeyError("no such job")
    return jobs[job]()


def join(parts):
    return "; ".join(parts)


def clear(mode=2):
    return f"\x1b[{mode}J"


def hello():
    print("hi")
