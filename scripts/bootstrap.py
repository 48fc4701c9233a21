"""Sets up .venv in this checkout with nothing but Python, then runs the tests or a wa-eval command.

python3 scripts/bootstrap.py test [PYTEST OPTIONS]
python3 scripts/bootstrap.py demo
python3 scripts/bootstrap.py score RESULTS
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# A new release of a dependency must not break these commands. The newest tested ones need Python 3.11.
VERSIONS = ROOT / "requirements" / ("lowest.txt" if sys.version_info[:2] == (3, 10) else "tested.txt")


def install(requirement: str) -> None:
    """Installs the checkout, unless that has been done since its dependencies or their versions last changed."""
    recipe = requirement.encode() + (ROOT / "pyproject.toml").read_bytes() + VERSIONS.read_bytes()
    wanted = hashlib.sha256(recipe).hexdigest()
    done = ENVIRONMENT / f"installed-{wanted[:16]}"
    if done.exists():
        return
    print(f"Setting up {ENVIRONMENT}. The first time, this downloads PyTorch.", file=sys.stderr)
    if not PYTHON.with_name("pip.exe" if os.name == "nt" else "pip").exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run_pip(requirement)
    done.touch()


def run_pip(requirement: str) -> None:
    """Shows a dot for each package that pip finds, and its own messages only if it fails."""
    command = [PYTHON, "-u", "-m", "pip", "install", "--constraint", VERSIONS, "--editable", requirement]
    log = []
    print("Fetching packages ", end="", file=sys.stderr, flush=True)
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as pip:
        for line in pip.stdout:
            log.append(line)
            if line.startswith("Collecting"):
                print(".", end="", file=sys.stderr, flush=True)
            elif line.startswith("Installing collected packages"):
                print(f"\nInstalling {line.count(',') + 1} packages ...", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    if pip.returncode:
        sys.exit("".join(log[-30:]) + "\npip could not install wa-eval. Its last messages are above.")


def main(arguments: "list[str]") -> int:
    if sys.version_info < (3, 10):  # noqa: UP036 - this runs before anything has checked the version
        sys.exit(f"wa-eval needs Python 3.10 or later, and this is {sys.version.split()[0]}.")
    if not arguments:
        sys.exit(__doc__)
    if arguments[0] == "test":
        install(".[dev]")
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "2", *arguments[1:]], cwd=ROOT)
    install(".")
    return subprocess.call([PYTHON.with_name("wa-eval"), *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
