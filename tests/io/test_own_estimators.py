"""An estimator that this file alone defines takes labels, saves, loads and explains itself."""

import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import invariantc as ic
from invariantc.cli.fit import results_of
from invariantc.models import CP, ContractionEstimator, Programs

X = np.random.default_rng(0).standard_normal((6, 3, 4))
DIMS, SITES = ("day", "site", "band"), np.array(["north", "south", "east"])
T, M = ic.Tensor(3, name="T"), ic.Tensor(2, name="M")
n, i, j = ic.indices("n i j")
SUM, PRODUCTS = ic.contract(T[n, i, j], out=(i, j)), ic.contract(T[n, i, j] * M[i, j], out=(n,))


class MeanPattern(ContractionEstimator):
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, X, y=None):
        self.programs_ = Programs()
        self.mean_ = self.programs_.evaluate("sum", SUM, T=X) / len(X)
        self._norm = np.linalg.norm(self.mean_)
        return self

    def predict(self, X):
        return (
            self.scale * Programs().evaluate("products", PRODUCTS, T=X, M=self.mean_) / self._norm
        )


class SharesCP(CP):
    _transient = ("_cache",)

    def fit(self, X, y=None):
        super().fit(X)
        self.shares_, self._cache = self.weights_ / self.weights_.sum(), object()
        return self


SOURCE = """
import numpy as np
from invariantc.models import ContractionEstimator

class Toy(ContractionEstimator):
    def fit(self, X, y=None):
        self.mean_ = np.mean(X) + 1
        return self
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def define(monkeypatch):
    """Runs the source of a class as a new module, and gives the class."""
    made = []

    def run(module, source=SOURCE):
        monkeypatch.setitem(sys.modules, module, ModuleType(module))
        exec(source, vars(sys.modules[module]))
        made.append(getattr(sys.modules[module], "Toy", None))
        return made[-1]

    yield run
    for each in filter(None, made):  # they would outlive the test until garbage is collected
        each.__qualname__ = "Gone"


def reloaded(model, path):
    ic.save_model(model, path)
    return ic.load_model(path)


def in_fresh_process(code, folder):
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_toy_estimator_fits_labelled_data_saves_loads_and_explains_itself(path):
    model = MeanPattern(2.0).fit(ic.LabelledTensor(X, DIMS, {"site": SITES}))
    turned = ic.LabelledTensor(X[:, ::-1], DIMS, {"site": SITES[::-1]})
    expected = 2 * np.einsum("nij,ij->n", X, X.mean(0)) / np.linalg.norm(X.mean(0))
    for each in model, reloaded(model, path):
        assert (type(each), each.scale, each.dims_) == (MeanPattern, 2.0, DIMS)
        assert each.predict(turned) == pytest.approx(expected)
        assert each.explain() == model.explain()
        assert each.explain().startswith("== sum ==")
    assert list(results_of(model)) == ["mean"]
    assert list(model.summary().rows) == ["model", "options", "shape"]


def test_a_toy_estimator_keeps_the_columns_of_a_frame(path, define):
    frame = pytest.importorskip("pandas").DataFrame(X[:, 0], columns=list("abcd"))
    names = reloaded(define("toys")().fit(frame), path).feature_names_in_
    assert (names.dtype, list(names)) == (object, list("abcd"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_subclass_of_cp_saves_its_own_state_and_that_of_cp(path):
    model = SharesCP(2, sparsity=[None, 3, 4]).fit(X)
    loaded = reloaded(model, path)
    assert (type(loaded), loaded.sparsity) == (SharesCP, [None, 3, 4])
    assert not hasattr(loaded, "_cache")
    np.testing.assert_array_equal(loaded.shares_, model.shares_)
    np.testing.assert_array_equal(loaded.transform(X), model.transform(X))
    assert reloaded(loaded, path).explain() == model.explain()


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 2**70, float("nan"), 1 + 2j, "a\0", [], (), [None, 1, (2.0, "3")]),
        *(np.float32(0.1), np.bool_(True), np.str_("a"), np.datetime64("2020-03"), np.array(1)),
        *([np.ones(2), [np.arange(2)]], {(1, 2): np.ones(1), 3: []}, np.array([[1, "a"]], object)),
    ],
    ids=repr,
)
def test_state_comes_back_with_its_types(value, path):
    model = MeanPattern().fit(X)
    model.value_ = value
    assert repr(reloaded(model, path).value_) == repr(value)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("model", [MeanPattern(), CP(1)], ids=repr)
def test_attributes_may_have_the_names_of_other_arrays(model, path):
    names = "model_ contents_ file_ dims a a_ a_0_ vector_0_ coords_0_ factors_3_ row_labels_"
    added = {name: np.array([at]) for at, name in enumerate(names.split())} | {"a_": [np.ones(1)]}
    vars(model.fit(ic.LabelledTensor(X, DIMS))).update(added)
    loaded = reloaded(model, path)
    assert vars(loaded).keys() == vars(model).keys()
    assert {name: getattr(loaded, name) for name in added} == added
    assert (loaded.dims_, loaded.coords_) == (DIMS, {})
    assert len(getattr(loaded, "factors_", DIMS)) == 3


@pytest.mark.parametrize("name", ["odd_", "_odd", "scale"])
@pytest.mark.parametrize("value", [len, [{1}], np.array([len])], ids=repr)
def test_what_cannot_be_saved_is_named(name, value, path):
    model = MeanPattern().fit(X)
    setattr(model, name, value)
    with pytest.raises(ic.InvariantError, match=f"{name} of this MeanPattern"):
        ic.save_model(model, path)
    assert not path.exists()


def test_a_mask_is_not_dropped(path):
    model = MeanPattern().fit(X)
    model.mean_ = np.ma.masked_less(model.mean_, 0)
    with pytest.raises(ic.InvariantError, match="a MaskedArray is not"):
        ic.save_model(model, path)


@pytest.mark.parametrize("lost", ["mean", "attributes", "programs"])
def test_an_incomplete_file_is_refused(lost, path):
    ic.save_model(MeanPattern().fit(X), path)
    with np.load(path) as file:
        arrays = {name: file[name] for name in file if name != lost} | {"contents": "{}"}
    np.savez(path, **arrays)
    with pytest.raises(ic.FileError, match=f"damaged.*lacks '{lost}'"):
        ic.load_model(path)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_class_with_the_name_of_a_built_in_one_stays_apart(path):
    namesake = type("CP", (CP,), {"__module__": __name__})
    assert type(reloaded(namesake(1).fit(X), path)) is namesake
    assert type(reloaded(CP(1).fit(X), path)) is CP
    with pytest.raises(ic.FileError, match="holds a CP of invariantc"):
        ic.load_model(path, namesake)


def test_a_class_of_a_module_is_known_by_its_module(path, define):
    define("other_toys")
    ic.save_model(define("toys")().fit(X), path)
    edited = define("toys", SOURCE.replace("+ 1", "- 1"))
    assert type(ic.load_model(path)) is edited


def test_a_class_of_a_notebook_is_its_latest_definition(path, define):
    ic.save_model(define("__main__")().fit(X), path)
    edited = define("__main__", SOURCE.replace("+ 1", "- 1"))
    assert type(ic.load_model(path)) is edited
    moved = define("other_toys")
    assert type(ic.load_model(path, moved)) is moved
    with pytest.raises(ic.InvariantError, match="must be a class"):
        ic.load_model(path, edited())


def test_classes_that_a_function_made_alike_are_not_guessed_between(path):
    def made(scale):
        class Scaled(MeanPattern):
            def predict(self, X):
                return scale * super().predict(X)

        return Scaled

    first = made(1)
    assert type(reloaded(first().fit(X), path)) is first
    second = made(2)
    with pytest.raises(ic.FileError, match="several classes"):
        ic.load_model(path)
    assert type(ic.load_model(path, second)) is second


def test_a_fresh_process_imports_nothing_and_names_the_class(tmp_path, define):
    (tmp_path / "toys.py").write_text(SOURCE)
    for module in "toys", "__main__":
        ic.save_model(define(module)().fit(X), tmp_path / f"{module}.npz")
    code = """
import sys
from invariantc import FileError, load_model

before = set(sys.modules)
for name in "toys.npz", "__main__.npz":
    try:
        load_model(name)
    except FileError as error:
        print(error)
print(sorted(name for name in set(sys.modules) - before if not name.startswith("encodings.")))
import toys
print([type(load_model(name)) is toys.Toy for name in ("toys.npz", "__main__.npz")])
"""
    first, second, imported, loaded = in_fresh_process(code, tmp_path).splitlines()
    assert "holds a Toy of the module toys, which is not defined" in first
    assert "holds a Toy of the module __main__, which is not defined" in second
    assert (imported, loaded) == ("[]", "[True, True]")
