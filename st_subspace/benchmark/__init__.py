"""Compare the subspace methods with their baselines, through mteb or the `eval` command."""
