from .base import ContractionEstimator as ContractionEstimator
from .cp import CP as CP
from .odeco import ODECO as ODECO
from .programs import Programs as Programs
from .tucker import Tucker as Tucker
from .uniqueness import kruskal_check as kruskal_check
from .moment_mixture import MomentMixture as MomentMixture
from .tensor_ica import TensorICA as TensorICA
