"""`python -m duecast.deploy.stack.install` downloads the servers ahead of their first start."""

import sys

from duecast.deploy.stack.downloads import download_all
from duecast.errors import DuecastError

if __name__ == "__main__":
    try:
        print(*download_all(), sep="\n")
    except DuecastError as error:
        sys.exit(f"duecast: {error}")
