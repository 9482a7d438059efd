"""The default ``TensorRegression`` beside cross-validated ridge regression, on new samples.

Run with ``python -m tests.benchmarks.regression_defaults``, and optionally parts of row names.
Scores are R² or accuracy. Classes have two rivals, ridge and logistic ridge, and the better counts.
"""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.base import is_classifier
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from tensorly.datasets import load_covid19_serology

from invariantc.models import TensorRegression
from tests.benchmarks.real_data import FOLDER, measured
from tests.benchmarks.timing import OURS, header, row, verdict
from tests.models.planted import orthonormal, outer_sum

SHAPE, RUNS, NEW = (8, 8, 8), 5, 2000


def rival_scores(is_for_classes, X, y, X_new, y_new):
    """In the span of the samples, which changes no ridge and saves time."""
    mean = X.mean(axis=0)
    X, X_new = ((each - mean).reshape(len(each), -1) for each in (X, X_new))
    _, values, axes = np.linalg.svd(X, full_matrices=False)
    X, X_new = (each @ axes.T / np.sqrt(np.mean(values**2)) for each in (X, X_new))
    alphas, logistic = np.logspace(-4, 3, 22), LogisticRegression(solver="newton-cg")
    rivals = [RidgeCV(alphas)]
    if is_for_classes:
        search = GridSearchCV(logistic, {"C": 1 / alphas[::2]}, scoring="neg_log_loss", cv=3)
        rivals = [RidgeClassifierCV(alphas), search.set_params(scoring=None)]
    return [rival.fit(X, y).score(X_new, y_new) for rival in rivals]


def compare(title, family, splits):
    """Each split has the samples, responses and groups of the fit, then new samples and theirs."""
    scores, weights = [], []
    for seed, (X, y, groups, *new) in enumerate(splits):
        model = TensorRegression(family=family, random_state=seed).fit(X, y, groups)
        scores.append([model.score(*new), *rival_scores(is_classifier(model), X, y, *new)])
        weights.append(model.ridge_weight_)
    ours, *rivals = np.transpose(scores)
    best = max(rivals, key=np.mean)
    error = np.std(ours - best, ddof=1) / np.sqrt(len(ours))
    is_met = ours.mean() >= best.mean() - max(0.05 * abs(best.mean()), error)
    cells = [f"{each.mean():.3f}" for each in (ours, *rivals)] + [""] * (2 - len(rivals))
    row(title, *cells, f"{error:.3f}", f"{np.mean(weights):.2f}", verdict(is_met))


def folds(X, y, splitter, groups=None, tell=True):
    for fit, new in splitter.split(X, y, groups):
        yield X[fit], y[fit], groups[fit] if groups is not None and tell else None, X[new], y[new]


def eeg_trials(tell):
    data = np.load(FOLDER / "eeg_trials.npz")
    return folds(measured("EEG trials"), data["group"], GroupKFold(), data["subject"], tell)


def stratified(X, y):
    return folds(X, np.ravel(y), StratifiedKFold(shuffle=True, random_state=0))


def covid(classes):
    bunch = load_covid19_serology()
    status = np.array(bunch.ticks[0])
    y = status if classes > 2 else np.isin(status, ["Severe", "Deceased"])
    return stratified(np.asarray(bunch.tensor), y)


def lower_half_of_digits():
    X = measured("digits")[:600]
    return folds(X[:, :4], X[:, 4:6, 2:6].reshape(-1, 8), KFold(shuffle=True, random_state=0))


def market():
    y = np.loadtxt(FOLDER / "fama_french_10x10.csv", delimiter=",", skiprows=1)[:, 1]
    return folds(measured("Fama-French"), y, KFold())


def planted(rank=None, spill=0.0, responses=(), classes=False, correlation=0.0, count=300):
    """Coefficients of this rank or of full rank, with the part ``spill`` of their energy spread."""
    for rng in map(np.random.default_rng, range(RUNS)):
        shape = (*responses, *SHAPE)
        truth = spread = rng.standard_normal(shape) / np.sqrt(np.prod(shape))
        if rank:
            truth = outer_sum(np.full(rank, rank**-0.5), orthonormal(shape, rank, rng))
            truth = np.sqrt(1 - spill) * truth + np.sqrt(spill) * spread
        X = rng.standard_normal((count + NEW, *SHAPE))
        lags = np.abs(np.subtract.outer(*[np.arange(SHAPE[0])] * 2))
        root = np.linalg.cholesky(correlation**lags)
        X = np.einsum("nijk,ai,bj,ck->nabc", X, root, root, root, optimize=True)
        y = X.reshape(len(X), -1) @ truth.reshape(*responses, -1).T
        y = y / y.std() + 0.3 * rng.standard_normal(y.shape)
        if classes:
            y = y.argmax(axis=1) if responses else y > 0
        yield X[:count], y[:count], None, X[count:], y[count:]


def on_noise(title, family, columns=(), size=1, runs=40):
    """A fit finds nothing if it warns so. Groups of ``size`` samples share their response."""
    silent = 0
    for seed in range(runs):
        rng, groups = np.random.default_rng(seed), np.arange(100) // size
        X = rng.standard_normal((100, 4, 5)) + rng.standard_normal((100, 4, 5))[groups]
        y = rng.standard_normal((100, *columns))[groups]
        if family == "binomial":
            y = y.argmax(axis=1) if columns else y > 0
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            TensorRegression(family=family, random_state=seed).fit(X, y, groups)
        silent += not any("no better than a constant" in str(each.message) for each in caught)
    found = f"nothing in {runs - silent} of {runs}"
    row(title, found, "", "", "", "", verdict(silent <= 0.05 * runs))


CASES = {
    "EEG trials, by subject": ("binomial", partial(eeg_trials, True)),
    "EEG trials, `groups` withheld": ("binomial", partial(eeg_trials, False)),
    "EEG subjects": (
        "binomial",
        lambda: stratified(*(np.load(FOLDER / f"eeg_alcohol_{part}.npy") for part in "Xy")),
    ),
    "COVID, severe or not": ("binomial", partial(covid, 2)),
    "COVID, five classes": ("binomial", partial(covid, 5)),
    "Digits, ten classes": (
        "binomial",
        lambda: stratified(measured("digits"), load_digits().target),
    ),
    "Digits, eight pixels from the upper half": ("gaussian", lower_half_of_digits),
    "Fama-French, the market": ("gaussian", market),
    "Rank 2": ("gaussian", partial(planted, 2)),
    "Rank 2, correlated entries": ("gaussian", partial(planted, 2, correlation=0.8)),
    "Rank 1, half the energy spread": ("gaussian", partial(planted, 1, 0.5)),
    "Full rank": ("gaussian", planted),
    "Full rank, correlated entries": ("gaussian", partial(planted, correlation=0.8)),
    "Rank 1, two classes": ("binomial", partial(planted, 1, classes=True)),
    "Full rank, two classes": ("binomial", partial(planted, classes=True)),
    "Rank 2, five responses": ("gaussian", partial(planted, 2, responses=[5])),
    "Full rank, five responses": ("gaussian", partial(planted, responses=[5])),
    "Rank 2, four classes": ("binomial", partial(planted, 2, responses=[4], classes=True)),
    "Full rank, four classes": ("binomial", partial(planted, responses=[4], classes=True)),
}
NOISE = {
    "Noise, one response": ("gaussian",),
    "Noise, three responses": ("gaussian", [3]),
    "Noise, two classes": ("binomial",),
    "Noise, three classes": ("binomial", [3]),
    "Noise, 20 groups": ("binomial", (), 5),
}


def main():
    header("Data", OURS, "Ridge", "Logistic", "Standard error", "`ridge_weight_`", "")
    warnings.simplefilter("ignore", ConvergenceWarning)
    titles = [title for title in CASES | NOISE if any(p in title for p in sys.argv[1:] or [""])]
    for title in titles:
        if title in NOISE:
            on_noise(title, *NOISE[title])
            continue
        family, splits = CASES[title]
        try:
            compare(title, family, splits())
        except FileNotFoundError:
            row(title, *[""] * 5, "not run: its file is absent")


if __name__ == "__main__":
    main()
