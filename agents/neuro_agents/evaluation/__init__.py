"""Playing and scoring agents: evaluations, board scores, tournaments and their intervals."""
