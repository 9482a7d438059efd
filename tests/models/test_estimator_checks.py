"""scikit-learn's own checks, with those that its ``check_estimator`` leaves out."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier, is_clusterer, is_regressor
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags

import invariantc as ic
from invariantc import models
from tests.io.saved_examples import EXAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the checks' data are noise

QUICK = {"alpha": 0.3, "n_init": 1, "max_iter": 1}


class MatrixCompletion(models.TensorCompletion):
    """The checks pass a ``y`` with every matrix, which would make it a table of indices."""

    predict = property()

    def fit(self, X, y=None):
        return super().fit(X)

    def score(self, X, y=None):
        return super().score(X)

    def _table_axes(self, y):
        return super()._table_axes(None)

    def _fitted_labels(self, y):
        return super()._fitted_labels(None)


# CPFactorModel is absent because every check fits a matrix, and its tags say that it takes none.
ON_SAMPLES = [
    models.Tucker(1),
    models.CP(1, n_init=1),
    models.ODECO(1),
    models.MultiwayPCA(1, n_init=1),
    models.PrincipalSubspaces(1),
    models.MultiwayScaler(scale=1),
    models.LowRankMixture(3, 1, n_init=1),  # the clustering check has three blobs
    models.TensorICA(),
    models.MomentMixture(),
    models.TensorBlockModel(1, n_init=1),
    models.TensorFactorModel(1),
    models.TensorAR(n_init=1),
    *(models.TensorRegression(1, family=f, **QUICK) for f in ("gaussian", "poisson")),
    models.TensorRegression("auto", family="binomial", **QUICK),  # three blobs need rank 2
]
OTHERS = [
    MatrixCompletion(1, **QUICK),
    models.MultilayerCommunities(1, 1, sweeps=1),
    models.HypergraphCommunities(1, sweeps=1),
]

_SERIES = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "a step is predicted from those before it",
)
_WORDS = "it is refused in terms of tensors or networks, not of samples and features"
_NOT_SQUARE = "its matrix is not square, so it is no network"
_NO_FEATURES = "hyperedges may have any size, so there is no number of features"
EXPECTED_FAILURES = {
    "TensorAR": _SERIES,
    "TensorFactorModel": _SERIES,
    "MatrixCompletion": {
        "check_n_features_in_after_fitting": _WORDS,
        "check_estimators_empty_data_messages": _WORDS,
        **{
            f"check_estimator_sparse_{kind}": "a row of its matrix has no observed entry"
            for kind in ("tag", "array", "matrix")
        },
    },
    "MultilayerCommunities": {
        "check_estimators_empty_data_messages": _WORDS,
        "check_fit2d_1sample": _WORDS,
        "check_n_features_in_after_fitting": _NOT_SQUARE,
        "check_estimators_nan_inf": _NOT_SQUARE,
        "check_clustering": _NOT_SQUARE,
    },
    "HypergraphCommunities": {
        "check_estimators_empty_data_messages": _WORDS,
        "check_fit2d_1feature": _WORDS,
        "check_n_features_in": _NO_FEATURES,
        "check_n_features_in_after_fitting": _NO_FEATURES,
        "check_estimators_nan_inf": "infinity is a name like any other",
        "check_clustering": "it labels the nodes, not the rows",
    },
}


def expected_failures(model):
    return EXPECTED_FAILURES.get(type(model).__name__, {})


@checks.parametrize_with_checks(ON_SAMPLES + OTHERS, expected_failed_checks=expected_failures)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [*ON_SAMPLES, OTHERS[0]], ids=repr)
def test_column_names(model):
    checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
    ],
)
@pytest.mark.parametrize("model", [m for m in ON_SAMPLES if hasattr(m, "transform")], ids=repr)
def test_names_and_containers_of_the_output(model, check):
    assert hasattr(model, "set_output")  # or the checks would return at once
    check(type(model).__name__, model)


def is_taken(model, X, y):
    try:
        clone(model).fit(X, y)
    except ic.InvariantError:
        return False
    return True


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_tags_say_what_fit_takes(name):
    parameters, X, y = EXAMPLES[name]
    model = getattr(models, name)(**parameters)
    tags, X = get_tags(model), np.nan_to_num(X)
    matrix, cube = X if X.ndim == 2 else X[..., 0], X if X.ndim == 3 else np.dstack([X, X + 1])
    matrix_model = clone(model).set_params(
        **dict.fromkeys({"rank", "n_layer_clusters"} & parameters.keys(), 1)
    )
    holed = X.astype(float)
    holed[0, 1] = np.nan
    assert tags.input_tags.two_d_array == is_taken(matrix_model, matrix, y)
    assert tags.input_tags.three_d_array == is_taken(model, cube, y)
    assert tags.input_tags.sparse == is_taken(matrix_model, csr_array(matrix), y)
    assert tags.input_tags.allow_nan == is_taken(model, holed, y)
    assert tags.input_tags.string == is_taken(model, np.char.add("n", X.astype(str)), y)
    assert tags.target_tags.required == (y is not None and not is_taken(model, X, None))
    assert (tags.transformer_tags is not None) == hasattr(model, "transform")
    assert is_classifier(model) == (name == "TensorRegression")
    assert is_clusterer(model) == (name == "LowRankMixture" or "Communities" in name)
    assert not is_regressor(model)
