import numpy as np
import pytest

from invariantc.models import TensorBlockModel
from tests.models.planted_networks import DATA


@pytest.mark.skipif(not DATA.exists(), reason="the routes are not distributed with the project")
def test_the_chinese_airports_are_one_block():
    airports = np.loadtxt(DATA / "flight_routes_airports.txt", str)
    labels = TensorBlockModel(5).fit(np.load(DATA / "flight_routes.npy")).labels_[1]
    with_beijing = airports[labels == labels[airports == "PEK"]]
    assert " ".join(with_beijing) == "CAN CKG CTU HGH KMG PEK PVG XIY"
