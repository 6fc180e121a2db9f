import numpy as np
import pandas as pd

AWKWARD = ["st", "a b", "a_b", "x[1]", "<script>", "end\n1e5 é"]
REGRESS = {"target": "y", "sparsity": 2, "trim": 1, "ridge": 0.01}
CRITIC = {"sparsity": 2, "corruption": 0.1, "ridge": 0.01, "alpha": 0.25}


def table(seed=0, n=10, scale=1.0):
    """Two of the awkwardly named columns matter, and row 3 is an outlier."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, len(AWKWARD))), columns=AWKWARD)
    frame["y"] = 1 + 2 * frame["st"] - frame["<script>"] + 0.2 * rng.normal(size=n)
    frame.loc[3, "y"] += 6
    frame["y"] *= scale
    return frame
