"""From a model to a trajectory: `lowering` makes a flat real problem, and `compiled` steps through it."""
