"""The one reader of users' tables."""
def read_table(path, wanted, columns=None, key="columns"):
    raise NotImplementedError
