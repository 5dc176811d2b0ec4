import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory on the path, where a project's yaml.py would shadow the library.
    sys.path[:] = [entry for entry in sys.path if entry not in ("", os.getcwd())]
    from deskmate.cli import main

    sys.exit(main())
