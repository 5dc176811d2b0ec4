def build_join_sql(left, right):
    return f"SELECT * FROM {left} JOIN {right}"
