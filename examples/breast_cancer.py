"""Write a poisoned one-step log from scikit-learn's breast-cancer data, or score a policy on it.

python examples/breast_cancer.py                # writes log.csv
pessopt learn log.csv --corruption 0.1 --reward-range 0,1 --out policy.json
python examples/breast_cancer.py policy.json    # scores the policy on the other rows
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

import pessopt

LOGGED = 400


def split(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """The log, and the other patients with their diagnoses."""
    rng = np.random.default_rng(seed)
    data = load_breast_cancer(as_frame=True)
    order = rng.permutation(len(data.data))
    patients, truth = data.data.iloc[order], data.target_names[data.target.iloc[order]]
    action = rng.choice(data.target_names, LOGGED)
    reward = (action == truth[:LOGGED]) * 1.0
    poisoned = rng.choice(LOGGED, LOGGED // 10, replace=False)
    reward[poisoned] = 50 * (0.5 - reward[poisoned])
    return patients[:LOGGED].assign(action=action, reward=reward), patients[LOGGED:], truth[LOGGED:]


def score(policy, patients: pd.DataFrame, truth: np.ndarray) -> float:
    right = np.array(policy.actions) == truth[:, None]
    return float((policy.probabilities(0, patients) * right).sum(axis=1).mean())


if __name__ == "__main__":
    log, patients, truth = split()
    if len(sys.argv) == 1:
        log.to_csv("log.csv", index=False)
        print(f"wrote log.csv: {LOGGED} rows, a tenth of them with large reversed rewards")
    else:
        earned = score(pessopt.load_policy(sys.argv[1]), patients, truth)
        print(f"the policy earns {earned:.3f} on the other {len(patients)} patients")
