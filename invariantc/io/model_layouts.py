"""What a saved estimator holds. The names are those of the file, and never change.

If an attribute is renamed, give its entry the new name as ``attribute``. If one is added, old files
lack it, so it must be optional.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Entry:
    """The attribute that an array of the file restores.

    A ``"value"`` is a number, text, an array or a list of arrays. ``"sizes"`` are one number or a
    tuple, and ``"labels"`` are the user's own.
    """

    attribute: str
    kind: Literal["value", "sizes", "labels"] = "value"
    is_optional: bool = False


Layout = Mapping[str, Entry]


def _public(names: str, optional: str = "") -> dict[str, Entry]:
    """Results, which are stored without their underscore."""
    kinds: dict[str, Literal["sizes", "labels"]] = {
        **dict.fromkeys(["rank", "shape", "n_clusters"], "sizes"),
        **dict.fromkeys(["nodes", "classes", "feature_names_in"], "labels"),
    }
    return {
        name: Entry(f"{name}_", kinds.get(name, "value"), name in optional.split())
        for name in f"{names} {optional}".split()
    }


def _decomposition(names: str, optional: str = "") -> dict[str, Entry]:
    # A model from from_tensorly has no errors.
    errors = "relative_error noise angle_errors heavy_tails n_iter converged"
    return _public(f"factors rank {names} n_features_in", f"{errors} {optional}")


_PROJECTION = {
    **_public("factors mean explained_variance explained_variance_ratio noise_variance"),
    **_public("n_iter n_features_in"),
    "n_features_out": Entry("_n_features_out"),
    "noise_scale": Entry("_noise_scale"),
    "relative_variances": Entry("_relative_variances"),
}
_MIXTURE = {
    **_public("n_components weights means labels n_iter converged n_features_in"),
    "centre": Entry("_centre"),
    "unit": Entry("_unit"),
    "scaled_means": Entry("_mixture.means"),
    "scaled_variances": Entry("_mixture.variances"),
}
_MEASURED = _public("factors rank alpha validation_score n_iter converged", "core weights")
_NETWORK = _public("n_clusters labels memberships embedding")
_SERIES = {
    **_public("mean relative_error n_iter n_features_in"),
    "unit": Entry("_unit"),
    "latest_states": Entry("_latest"),
}
_FACTOR_SERIES = {**_public("rank loadings factors"), **_SERIES, "transition": Entry("_transition")}

# What any estimator keeps of the labels of a table.
_TABLE = {
    **_public("", "feature_names_in"),
    "column_labels": Entry("_column_labels", "labels", is_optional=True),
    "row_labels": Entry("_row_labels", "labels", is_optional=True),
}

_OWN: Mapping[str, Layout] = {
    "CP": _decomposition("weights"),
    "CPFactorModel": _FACTOR_SERIES,
    "HypergraphCommunities": {**_public("nodes"), **_NETWORK, "largest_order": Entry("_order")},
    "LowRankMixture": {**_MIXTURE, **_public("ranks noise_variance")},
    "MomentMixture": {
        **_MIXTURE,
        **_public("variances features start"),
        "free_parameters": Entry("_parameters"),
    },
    "MultilayerCommunities": {
        **_NETWORK,
        **_public("n_layer_clusters layer_labels", "n_features_in"),
        "is_capped": Entry("_is_capped"),
    },
    "MultiwayPCA": {
        **_PROJECTION,
        **_public("n_components standard_errors corrected_factors n_samples"),
        "shrinkage": Entry("_shrinkage"),
    },
    "ODECO": _decomposition("weights symmetric", "perturbation angle_bounds"),
    "PrincipalSubspaces": {**_public("rank"), **_PROJECTION},
    "TensorAR": {**_public("coef", "standard_errors"), **_SERIES},
    "TensorBlockModel": {
        **_public("n_clusters labels means relative_error n_iter n_features_in"),
        "unit": Entry("_unit"),
    },
    "TensorCompletion": {**_MEASURED, **_public("shape", "n_features_in")},
    "TensorFactorModel": _FACTOR_SERIES,
    "TensorICA": _public(
        "n_components components mixing mean kurtosis negentropy is_gaussian n_iter converged "
        "n_features_in"
    ),
    "TensorRegression": {**_MEASURED, **_public("coef intercept n_features_in", "classes")},
    "Tucker": _decomposition("core singular_values"),
}
LAYOUTS: Mapping[str, Layout] = {name: {**own, **_TABLE} for name, own in _OWN.items()}
