"""Made-up logs, and the NumPy twin of the model's kernels."""

import numpy as np


def made_log(rows=300, features=4, actions=3, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) * (random.random((rows, features)) < density)
    chosen = random.integers(actions, size=rows)
    slopes = random.normal(size=(actions, features))
    return x, chosen, 2 + (x * slopes[chosen]).sum(axis=1) + random.normal(size=rows)


def direct_solve(x, rewards, probe, ridge, weights=1.0, intercept=True):
    """(xᵀθ, √(xᵀA⁻¹x)) for textbook ridge."""
    if intercept:
        x, probe = np.column_stack([np.ones(len(x)), x]), np.append(1, probe)
    solved = np.linalg.solve((x.T * weights) @ x + ridge * np.eye(len(probe)), probe)
    return solved @ ((x.T * weights) @ rewards), np.sqrt(solved @ probe)


def estimates(bandit, context):
    """Means and widths as an array, in an order that does not depend on arrival."""
    found = bandit.estimate(context)
    return np.array([found[action] for action in sorted(found, key=str)])
