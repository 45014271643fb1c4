"""Seeds for different purposes, which must never meet."""

import hashlib

from neuro_envs.errors import whole

MAX_SEED = 2**63 - 1


def derive(seed: int, *purpose: str | int) -> int:
    """A seed for one purpose.

    Episode e of a set is seeded `seed + e`, so neighbouring seeds would share nearly all their episodes.
    Hashing keeps runs apart, and test episodes unseen.
    """
    text = "/".join(map(str, (whole("seed", seed, 0, MAX_SEED), *purpose)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 2
