"""Random search: every generation is new, and validation keeps the best network ever seen."""

import torch

from neuro_agents.trainers.evolution import EvolutionSettings, EvolutionTrainer, genes_and_scores


class RandomTrainer(EvolutionTrainer):
    Settings = EvolutionSettings

    def evolve(self) -> tuple[torch.Tensor, torch.Tensor]:
        batch = self.problem.generate_batch(self.settings.population)
        self.problem.evaluate(batch)
        genes, scores = genes_and_scores(batch)
        return genes[scores.argmax()], scores
