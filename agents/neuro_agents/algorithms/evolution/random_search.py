"""Random search: every generation is new, and validation keeps the best network ever seen."""

import torch

from neuro_agents.algorithms.evolution.base import EvolutionSettings, EvolutionTrainer, genes_and_scores


class RandomTrainer(EvolutionTrainer):
    Settings = EvolutionSettings

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        self._batch = self.problem.generate_batch(self.settings.population)
        self.problem.evaluate(self._batch)
        genes, scores = self.population()
        return genes[scores.argmax()], scores

    def population(self) -> tuple[torch.Tensor, torch.Tensor]:
        return genes_and_scores(self._batch)
