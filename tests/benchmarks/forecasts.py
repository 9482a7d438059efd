"""The default forecasts beside the last value, the mean and an autoregression for each series.

Run ``python -m tests.benchmarks.forecasts``, or name some of its tables. Each model is fitted once,
to the start of a series, and forecasts the rest from rolling origins.
"""

import argparse
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from invariantc.models import CPFactorModel, TensorAR, TensorFactorModel
from tests.benchmarks.real_data import measured
from tests.benchmarks.timing import header, row, verdict
from tests.models import planted_series as planted

MODELS = TensorFactorModel, CPFactorModel, TensorAR
NAMES = [each.__name__ for each in MODELS]
SHAPE, LATER = (6, 8), 60  # the steps from which planted series are forecast


class EachSeries:
    """Least squares with an intercept for each entry, at the order from 1 that AIC picks."""

    def __init__(self, X, most):
        rows, self.fits = X.reshape(len(X), -1), []
        for column in rows.T:
            past = [column[most - lag : -lag] for lag in range(1, most + 1)]
            design, present = np.column_stack([np.ones(len(X) - most), *past]), column[most:]
            fits = [np.linalg.lstsq(design[:, : p + 1], present)[0] for p in range(1, most + 1)]
            losses = [np.mean((present - design[:, : len(fit)] @ fit) ** 2) for fit in fits]
            criteria = len(present) * np.log(np.add(losses, 1e-300)) + 2 * np.arange(most)
            best = fits[np.argmin(criteria)]
            self.fits.append(np.pad(best, (0, most + 1 - len(best))))

    def forecast(self, steps, history):
        constant, *weights = np.transpose(self.fits)
        rows = list(history.reshape(len(history), -1))
        for _ in range(steps):
            rows.append(constant + sum(w * rows[-lag] for lag, w in enumerate(weights, 1)))
        return np.reshape(rows[-steps:], (steps, *history.shape[1:]))


def carried_forward(X):
    """With each gap filled by the last value, or else the mean, for the rivals."""
    X, last = X.copy(), np.nanmean(X, axis=0)
    for step in X:
        last = step[...] = np.where(np.isnan(step), last, step)
    return X


def rivals(X):
    mean, whole = np.nanmean(X, axis=0), carried_forward(X)
    first, chosen = (EachSeries(whole, most) for most in (1, min(max(len(X) // 8, 1), 26)))
    return {
        "last value": lambda steps, history: history[[-1] * steps],
        "mean": lambda steps, history: np.stack([mean] * steps),
        "AR(1)": first.forecast,
        "AR by AIC": chosen.forecast,
    }


def squares(forecast, X, given, split, horizon, stride):
    """The mean squared error at each origin and horizon."""
    origins = range(split, len(X) - horizon + 1, stride)
    errors = [forecast(horizon, given[:t]) - X[t : t + horizon] for t in origins]
    return np.square(errors).reshape(len(errors), horizon, -1).mean(axis=2)


def compared(X, split, horizon, given=None, stride=1):
    """The squares of each rival and model, and the models. They see ``given`` if X is not."""
    given = X if given is None else given
    whole, models = carried_forward(given), [m(random_state=0).fit(given[:split]) for m in MODELS]
    found = {
        k: squares(f, X, whole, split, horizon, stride) for k, f in rivals(given[:split]).items()
    }
    ours = {k: squares(m.forecast, X, given, split, horizon, stride) for k, m in zip(NAMES, models)}
    return found | ours, models


def cells(found, ahead):
    """The best rival and its RMSE, and each model's over that. ``found`` has independent rows."""
    losses = {name: each[:, :ahead].mean(axis=1) for name, each in found.items()}
    rival = min((name for name in losses if name not in NAMES), key=lambda k: losses[k].mean())
    best, is_met = losses[rival], True
    ratios = [np.sqrt(losses[name].mean() / best.mean()) for name in NAMES]
    for name, ratio in zip(NAMES, ratios):
        excess = losses[name] - best
        is_met &= ratio <= 1.05 or excess.mean() <= excess.std() / np.sqrt(len(excess))
    shown = (f"{ratio:.2f}" for ratio in ratios)
    return rival, f"{np.sqrt(best.mean()):.3g}", *shown, verdict(is_met)


def real(runs):
    header("Series", "Steps fitted", "Ahead", "Best rival", "Its RMSE", *NAMES, "Target")
    for name, arranged, splits, horizon in (
        ("alcohol", np.asarray, (24, 30, 36), 4),
        ("Fama-French", np.asarray, (348, 576), 6),
        ("elind", lambda X: np.moveaxis(X, 2, 0), (4, 5, 6), 1),
        ("EEG trials", lambda X: X[:4, ::4].T, (192,), 8),
        ("kinetic", lambda X: X[~np.isnan(X).any(axis=(1, 2, 3))][0].T, (40,), 6),
        ("school", lambda X: X[:240, :240].reshape(10, 24, 10, 24, -1).sum((1, 3)).T, (14,), 2),
    ):
        if (X := measured(name)) is None:
            continue
        for split in splits:
            found = compared(arranged(X), split, horizon)[0]
            for ahead in sorted({1, horizon}):
                row(name, split, f"1 to {ahead}" if ahead > 1 else 1, *cells(found, ahead))


def coverage(model, X, split, horizon):
    """At each horizon. After a history without gaps, an interval's width is always the same."""
    reach = np.subtract(*model.forecast_intervals(horizon, X[:split])[::-1]) / 2
    origins = range(split, len(X) - horizon, 2)
    inside = [abs(model.forecast(horizon, X[:t]) - X[t : t + horizon]) <= reach for t in origins]
    return np.mean(inside, axis=(0, 2, 3))


def on_planted(runs, steps=200, has_gaps=False, horizon=12):
    title = f"{steps} steps of 6×8" + ", with gaps" * has_gaps
    header(title, "Ahead", "Best rival", "Its RMSE", *NAMES, "Target", "95% intervals cover")
    for kind, draw in planted.KINDS.items():
        results, covered = [], []
        for run in range(runs):
            rng = np.random.default_rng([*kind.encode(), steps, run])
            X = draw(rng, steps + horizon + LATER, SHAPE)
            given = planted.with_gaps(rng, X) if has_gaps else X
            found, models = compared(X, steps, horizon, given, 15 if has_gaps else 3)
            results.append(found)
            covered.append([coverage(each, X, steps, horizon) for each in models])
        by_run = {name: np.array([each[name].mean(0) for each in results]) for name in results[0]}
        for ahead in 1, horizon:
            parts = np.mean(covered, axis=0)[:, :ahead].mean(axis=1)
            shown = ", ".join(f"{part:.0%}" for part in parts)
            row(kind, f"1 to {ahead}" if ahead > 1 else 1, *cells(by_run, ahead), shown)


def own_models(runs):
    header("Own model", "Steps", "RMSE over that of the plain model: 1 ahead", "1 to 12")
    for kind, model in zip(planted.KINDS, MODELS):
        plain = {"combine": False} | ({"alpha": 0} if model is TensorAR else {})
        for steps in 60, 200, 1000:
            losses = np.zeros((2, 12))
            for run in range(runs):
                X = planted.KINDS[kind](np.random.default_rng(run), steps + 200, SHAPE)
                fits = (model(random_state=0, **each).fit(X[:steps]) for each in ({}, plain))
                losses += [squares(fit.forecast, X, X, steps, 12, 3).mean(axis=0) for fit in fits]
            ratios = (np.divide(*losses[:, :ahead].mean(axis=1)) ** 0.5 for ahead in (1, 12))
            row(model.__name__, steps, *(f"{ratio:.3f}" for ratio in ratios))


def finds_nothing(model, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = model(random_state=0).fit(X)
    if model is TensorAR:
        return fitted.alpha_ == np.inf
    return any("has no factors" in str(each.message) for each in caught)


def on_noise(runs):
    header("'auto' finds nothing in", *NAMES)
    rng = np.random.default_rng(0)
    for steps in 20, 100:
        series = [planted.noise(rng, steps, (4, 5), 0.3 * (run % 2)) for run in range(20 * runs)]
        counts = (sum(finds_nothing(model, X) for X in series) for model in MODELS)
        row(f"Noise of {steps} steps", *(f"{count} of {len(series)}" for count in counts))


TABLES = {
    "real": real,
    "planted": on_planted,
    "short": lambda runs: on_planted(runs, 40, horizon=6),
    "gaps": lambda runs: on_planted(runs, 120, True, 6),
    "own": own_models,
    "noise": on_noise,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in options.tables or TABLES:
        TABLES[name](options.runs)


if __name__ == "__main__":
    main()
