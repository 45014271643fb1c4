"""Run the library examples, and print the versions that each ran with.

python scripts/examples/libraries/run_all.py [EXAMPLE ...]
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
PRINT_VERSIONS = (
    "import sys; from importlib.metadata import version; "
    "print(', '.join(f'{name} {version(name)}' for name in sys.argv[1:]))"
)


@dataclass(frozen=True)
class Example:
    libraries: tuple[str, ...] = ()  # whose versions are printed
    requirement: str | None = None  # installed in a virtual environment of its own


EXAMPLES = {
    "sb3": Example(("stable-baselines3", "sb3-contrib")),
    "torchrl": Example(("torchrl", "tensordict"), "torchrl>=0.15,<0.16"),  # not a dependency of ours
    "tianshou": Example(("tianshou",), "tianshou>=2.1,<3"),  # holds back pandas and filelock
    "rllib": Example(("ray",), "ray[rllib]>=2.61,<3"),  # pins Gymnasium
    "evotorch": Example(("evotorch",)),
    "torch": Example(),
    # These optimise an `na.Problem`.
    "pycma": Example(("cma",)),  # EvoTorch brings it
    "cosyne": Example(("evotorch",)),
    "evosax": Example(("evosax", "jax"), "evosax>=0.3.2,<0.4"),
    "pyribs": Example(("ribs",), "ribs[visualize]>=0.12,<0.13"),
}


def python_for(name: str) -> Path:
    """The interpreter of an example. Its virtual environment is made on first use, and kept."""
    requirement = EXAMPLES[name].requirement
    if requirement is None:
        return Path(sys.executable)
    folder = ROOT / f".venv-{name}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # Pin our own version of torch: pip has it cached, and any other is a download of gigabytes.
    torch_version, _, _ = version("torch").partition("+")
    wanted = [f"torch=={torch_version}", requirement]
    receipt = folder / "installed.txt"  # written last, so that a broken install is tried again
    if not receipt.exists() or receipt.read_text().split() != wanted:
        print(f"Installing {requirement} in {folder.name}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        install = ["-m", "pip", "install", "--quiet", "--no-compile", *wanted, "--editable", str(ROOT)]
        subprocess.run([python, *install], check=True)
        receipt.write_text("\n".join(wanted))
    return python


def run(name: str) -> bool:
    """Whether the example ran and learned."""
    print(f"\n== {name}", flush=True)
    try:
        python = python_for(name)
        libraries = (*EXAMPLES[name].libraries, "gymnasium", "torch")
        subprocess.run([python, "-c", PRINT_VERSIONS, *libraries], check=True)
        began = time.perf_counter()
        # These networks are too small to gain from threads.
        subprocess.run([python, HERE / f"with_{name}.py"], check=True, env={"OMP_NUM_THREADS": "1", **os.environ})
    except subprocess.CalledProcessError as error:
        print(f"failed with exit status {error.returncode}")
        return False
    print(f"took {time.perf_counter() - began:.0f} s")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the library examples.")
    parser.add_argument("names", nargs="*", metavar="EXAMPLE", help=f"{', '.join(EXAMPLES)} (default: all)")
    names = parser.parse_args().names or list(EXAMPLES)
    if unknown := [name for name in names if name not in EXAMPLES]:
        parser.error(f"unknown example {unknown[0]!r}: choose from {', '.join(EXAMPLES)}")
    if failed := [name for name in names if not run(name)]:
        sys.exit(f"\nFailed: {', '.join(failed)}")
    print("\nEvery example learned.")


if __name__ == "__main__":
    main()
