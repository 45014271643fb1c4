"""Architectures. A policy holds no trained weights: it runs any float32 vector of `size` numbers."""

from neuro_agents.policies.base import BatchForward, Policy
from neuro_agents.policies.catalogue import default_policy, policy_from
from neuro_agents.policies.dense import DensePolicy

__all__ = ["BatchForward", "DensePolicy", "Policy", "default_policy", "policy_from"]
