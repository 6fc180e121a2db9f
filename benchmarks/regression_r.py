"""The peers that live in R: leaps, robustbase and robustHD, through the `Rscript` on the PATH."""

import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from pessopt.problems.regression import RegressionProblem

_START_UP = 2.0  # seconds allowed for R to load and read the data, which are not timed
_FITS = {
    # One penalty, with no tuning: the least that a user of sparseLTS could run.
    "sparseLTS": """robustHD::sparseLTS(X, y, lambda = 0.05, mode = "fraction", alpha = alpha,
        ncores = cores, use.Gram = d <= 100)$raw.coefficients[-1]""",
    "ltsReg": "robustbase::ltsReg(X, y, alpha = alpha, mcd = FALSE)$raw.coefficients[-1]",
    "leaps": """{ colnames(X) <- 1:d; w <- numeric(d);
        b <- coef(leaps::regsubsets(X, y, nvmax = s, really.big = TRUE), s)[-1];
        w[as.integer(names(b))] <- b; w }""",
}
_PACKAGES = {"sparseLTS": "robustHD", "ltsReg": "robustbase", "leaps": "leaps"}


def has_r(peer: str) -> bool:
    script = f'cat(as.integer(requireNamespace("{_PACKAGES[peer]}", quietly = TRUE)), "\\n")'
    return shutil.which("Rscript") is not None and bool(_run(script))


def _run(script: str, timeout: float | None = None) -> np.ndarray:
    command = ["Rscript", "-e", " ".join(script.split())]
    process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=timeout)
    return np.loadtxt(io.StringIO(process.stdout))


def fit_in_r(
    peer: str, problem: RegressionProblem, seed: int, limit: float
) -> tuple[np.ndarray | None, float]:
    """The peer's weights and seconds, or None and the limit."""
    n, d = problem.X.shape
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.bin")
        np.vstack([problem.X.dense().T, problem.y]).tofile(path)
        script = f"""
            invisible(loadNamespace("{_PACKAGES[peer]}")); set.seed({seed});
            d <- {d}; s <- {problem.sparsity};
            alpha <- {1 - problem.trim / n}; cores <- {os.cpu_count()};
            table <- matrix(readBin("{path}", "double", {n * (d + 1)}), {n});
            X <- table[, 1:d]; y <- table[, d + 1];
            seconds <- system.time(w <- {_FITS[peer]})[["elapsed"]];
            cat(seconds, w)"""
        try:
            output = _run(script, limit + _START_UP)
        except subprocess.TimeoutExpired:
            return None, limit
    return output[1:], float(output[0])


def robustbase_table(name: str, formula: str) -> np.ndarray:
    """The features of one of robustbase's data sets, and then its response."""
    return _run(
        f"""data({name}, package = "robustbase"); frame <- model.frame({formula}, {name});
        table <- cbind(model.matrix({formula}, {name})[, -1], model.response(frame));
        write.table(table, row.names = FALSE, col.names = FALSE)"""
    )
