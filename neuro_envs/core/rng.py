"""Random numbers from a counter in each game's state: the same on any device, in any batch.

The generator is SplitMix64 (Steele, Lea and Flood, 2014).
"""

import numpy as np

from neuro_envs.backends.compiler import Array, State, int64, rule

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@rule
def mix(z: Array) -> Array:
    """SplitMix64's output function, for a uint64 or an array of them."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@rule
def open_episode(s: State) -> None:
    """Seed the next episode from the state's stream, so that it does not depend on how much the last one drew."""
    s.stream += GOLDEN_GAMMA
    s.rng = mix(s.stream)


@rule
def below(s: State, n: int) -> int:
    """A uniform whole number in [0, n), by multiply and shift."""
    s.rng += GOLDEN_GAMMA
    return (int64(mix(s.rng) >> np.uint64(32)) * n) >> 32


@rule
def fraction(bits: Array) -> float:
    """A number in [0, 1), from the top 53 of 64 random bits."""
    return int64(bits >> np.uint64(11)) / 2**53


@rule
def uniform(s: State, low: float, high: float) -> float:
    """A uniform float between `low` and `high`."""
    s.rng += GOLDEN_GAMMA
    return low + (high - low) * fraction(mix(s.rng))
