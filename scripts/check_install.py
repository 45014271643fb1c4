"""Checks that the README's install commands resolve on every supported system, and prints the size of each download.

    python -m scripts.check_install

It asks the package index what a user's pip would ask, and installs nothing. Only wheels count, as a user may have no
compiler.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
PYTHONS = ("3.11", "3.12", "3.13", "3.14")
OLDEST_MACOS = "14.0"  # torch has no wheel for an older one


class System(NamedTuple):
    name: str
    platform: str  # uv's name for it
    has_cuda: bool


# Intel Macs and Windows on ARM are missing because torch has no wheels for them.
SYSTEMS = (
    System("Linux x86-64", "x86_64-manylinux_2_28", has_cuda=True),
    System("Linux ARM", "aarch64-manylinux_2_28", has_cuda=True),
    System("macOS ARM", "aarch64-apple-darwin", has_cuda=False),
    System("Windows x86-64", "x86_64-pc-windows-msvc", has_cuda=False),
)


class InstallError(Exception):
    """A user's install would fail, or would get a version that nobody has tested."""


def readme_extras(readme: str) -> list[str]:
    """The extras of each install command, as written between its brackets. A command with none gives ""."""
    return sorted(set(re.findall(r'pip install -c constraints\.txt (?:-e )?"?\.(?:\[([\w,]+)\])?', readme)))


def resolve(system: System, python: str, extras: str, root: Path = ROOT) -> list[dict[str, Any]]:
    """The packages that `pip install -c constraints.txt ".[extras]"` takes there, in the form of a pylock.toml."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "pyproject.toml", "--constraints", "constraints.txt"]
    command += ["--python-platform", system.platform, "--python-version", python, "--python", sys.executable]
    command += ["--only-binary", ":all:", "--format", "pylock.toml"]
    command += [f"--extra={extra}" for extra in extras.split(",") if extra]
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    result = subprocess.run(command, cwd=root, env=environment, capture_output=True, encoding="utf-8", check=False)
    if result.returncode != 0:
        raise InstallError(result.stderr.strip())
    packages = tomllib.loads(result.stdout)["packages"]
    pinned = re.findall(r"^([\w.-]+)==", (root / "constraints.txt").read_text(encoding="utf-8"), re.MULTILINE)
    if unpinned := [package["name"] for package in packages if package["name"] not in pinned]:
        raise InstallError(f"constraints.txt lacks {', '.join(unpinned)}: run the command in its first lines")
    return packages


def download_size(packages: list[dict[str, Any]]) -> str:
    """Where a package has several wheels that fit, this counts the smallest: pip prefers the most specific."""
    sizes = [min(wheel.get("size", 0) for wheel in package["wheels"]) for package in packages]
    return f"{sum(sizes) / 1e6:,.0f} MB" if all(sizes) else "ok"  # not every index gives sizes


def main() -> None:
    commands = readme_extras((ROOT / "README.md").read_text(encoding="utf-8"))
    failures = []
    print(" " * 28 + "".join(f"{python:>10}" for python in PYTHONS))
    for system in SYSTEMS:
        for extras in commands:
            if "cuda" in extras and not system.has_cuda:
                continue
            target = f".[{extras}]" if extras else "."
            row = f"{system.name:16}{target:12}"
            for python in PYTHONS:
                try:
                    row += f"{download_size(resolve(system, python, extras)):>10}"
                except InstallError as error:
                    row += f"{'FAILS':>10}"
                    failures.append(f"{target} on {system.name} with Python {python}: {error}")
            print(row, flush=True)
    if failures:
        sys.exit("\n\n".join(failures))


if __name__ == "__main__":
    main()
