"""Algorithms side by side, on equal budgets."""
