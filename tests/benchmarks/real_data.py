"""The measured tensors of the benchmarks: those of TensorLy, and those in a folder of data.

That folder is ``shared/data`` beside the checkout, or what INVARIANTC_DATA names.
"""

import os
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("INVARIANTC_DATA") or Path(__file__).parents[3] / "shared" / "data")

_FILES = {
    "amino": "amino.npy",
    "dorrit": "dorrit.npz",
    "elind": "elind.npz",
    "alcohol": "us_alcohol_per_capita.npz",
    "flights": "flight_routes.npy",
    "EEG": "eeg_alcohol_X.npy",
    "EEG trials": "eeg_trials.npz",
    "school": "school_counts.npz",
}
NAMES = (*_FILES, "Fama-French", "digits", "COVID", "IL-2", "kinetic", "Indian Pines")


def measured(name):
    """With NaN for missing entries; ``None`` if its file is absent."""
    from sklearn.datasets import load_digits

    if name in (*_FILES, "Fama-French"):
        if not (path := FOLDER / _FILES.get(name, "fama_french_10x10.csv")).exists():
            return None
        if path.suffix == ".csv":
            return np.loadtxt(path, delimiter=",", skiprows=1)[:, 2:].reshape(-1, 10, 10)
        return np.array(np.load(path)["X"] if path.suffix == ".npz" else np.load(path), float)
    if name == "digits":
        return load_digits().images
    from tensorly import datasets

    bunch = {
        "COVID": datasets.load_covid19_serology,
        "IL-2": datasets.load_IL2data,
        "kinetic": datasets.load_kinetic,
        "Indian Pines": datasets.load_indian_pines,
    }[name]()
    X = np.array(bunch.tensor, float)
    if name == "kinetic":
        X[np.asarray(bunch.missing_values_position, bool)] = np.nan
    return X
