"""Algorithms that breed or sample a population, on EvoTorch."""
