"""The time series models beside the R package tensorTS, and on planted series.

Run ``python -m tests.benchmarks.time_series``; ``--runs`` sets the runs of each coverage row.
"""

import argparse
import json
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from invariantc.models import CP, CPFactorModel, TensorAR, TensorFactorModel
from tests.benchmarks.timing import header, row, timed
from tests.models import planted_series as planted


def portfolios():
    X, reference = planted.portfolios(), json.loads(planted.REFERENCE.read_text())
    header("Fama–French", "invariantc", "tensorTS", "Difference", "Target", "Seconds")
    for name, theirs in reference["relative_residual"].items():
        model = TensorFactorModel(2, name[:5], iterate=name.endswith("iterated"))
        seconds, ours = f"{timed(partial(model.fit, X))[0]:.2f}", model.relative_error_
        if model.iterate:
            gap = f"{ours / theirs - 1:+.4%}"
            row(
                f"Iterated {name[:5].upper()}, residual",
                f"{ours:.7f}",
                theirs,
                gap,
                "0.1%",
                seconds,
            )
        else:
            loadings = map(np.array, reference["loadings"][name])
            sine = max(map(planted.distance, model.loadings_, loadings))
            row(f"{name.upper()}, sin Θ of loadings", "", "", f"{sine:.0e}", "1e-6", seconds)
    X, theirs = X[:576], reference["matrix_ar"]["training_mse"]
    seconds, model = timed(partial(TensorAR(alpha=0, combine=False).fit, X))
    ours = np.mean((model.predict(X) - X)[1:] ** 2)
    gap = f"{ours / theirs - 1:+.4%}"
    row("Matrix AR(1), training error", f"{ours:.5f}", theirs, gap, "0.1%", f"{seconds:.2f}")


def coverage(runs):
    header("Autoregression", "Steps", "95% intervals cover", "Seconds a fit")
    rng = np.random.default_rng(0)
    for shape, radii, steps in ((3, 4), [0.5, 0.4], 1000), ((3, 2, 4), [0.8], 300):
        truth, covered, total = planted.stable_coefficients(rng, shape, radii), [], 0
        for _ in range(runs):
            X = planted.driven(truth, planted.noise(rng, steps, shape, 0.3))
            seconds, model = timed(partial(TensorAR(len(radii)).fit, X))
            total += seconds
            for true, found, errors in zip(truth, model.coef_, model.standard_errors_):
                # Only the product of the signs is determined, and a trace near 0 fixes none.
                signs = [np.sign(np.vdot(*pair)) for pair in zip(true[:-1], found)]
                for sign, one, other, error in zip([*signs, np.prod(signs)], true, found, errors):
                    covered.extend((np.abs(one - sign * other) < 1.96 * error).ravel())
        name = f"{'×'.join(map(str, shape))}, order {len(radii)}, correlated noise"
        row(name, steps, f"{np.mean(covered):.1%}", f"{total / runs:.2f}")


def factors(runs=5):
    header("Under correlated noise", "'auto' is right", "sin Θ", "Without lags", "Seconds a fit")
    rng, results = np.random.default_rng(1), []
    for _ in range(runs):
        X, loadings = planted.cp_series(rng, 300, (12, 15), [4, 4, 4], 0.3, correlation=0.3)
        seconds, model = timed(partial(CPFactorModel().fit, X))
        sines = [
            np.sqrt(1 - np.abs(loadings[0].T @ found).max(axis=1).min() ** 2)
            for found in (model.loadings_[0], CP(3).fit(X).factors_[1])
        ]
        results.append([model.rank_ == 3, *sines, seconds])
    right, *rest = np.transpose(results)
    cells = (f"{np.median(each):.2f}" for each in rest)
    row("CP factor model, 12×15, 3 tied factors", f"{right.sum():.0f} of {runs}", *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    runs = parser.parse_args().runs
    warnings.simplefilter("ignore", ConvergenceWarning)
    if planted.PORTFOLIOS.exists():
        portfolios()
    else:
        print("The Fama–French rows need data that are not distributed with the project.")
    coverage(runs)
    factors(min(runs, 5))


if __name__ == "__main__":
    main()
