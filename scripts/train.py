"""`neuro-envs train`, as a script: python scripts/train.py jump-runner-3 --algo snes"""

import sys

from neuro_agents.cli import main

main(["train", *sys.argv[1:]])
