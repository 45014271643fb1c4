"""Pictures of games: scenes of simple shapes, drawing them, and the render modes."""
