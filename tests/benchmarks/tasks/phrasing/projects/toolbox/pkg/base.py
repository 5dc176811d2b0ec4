class Base:
    pass


class Null(Base):
    pass
