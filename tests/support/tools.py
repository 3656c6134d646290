"""Installs the two programs that the tests drive besides the servers, or says how to."""

import os
import shutil
import subprocess
import sys


def main():
    missing = [name for name in ("kcat", "chromium") if not shutil.which(name)]
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit(
            f"The tests need {' and '.join(missing)}: sudo apt-get install {' '.join(missing)}"
        )
    subprocess.run(["apt-get", "update", "-qq"], check=True)
    install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *missing]
    subprocess.run(install, check=True, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


if __name__ == "__main__":
    main()
