# isort: skip_file
from .base import ContractionEstimator as ContractionEstimator
from .base import Programs as Programs
from .uniqueness import kruskal_check as kruskal_check
from .scaler import MultiwayScaler as MultiwayScaler
from .selection import RankSelection as RankSelection
from .selection import select_rank as select_rank
from .series.forecasts import Forecast as Forecast

# Estimators, in the order in which the command line lists them.
from .decomposition.tucker import Tucker as Tucker
from .decomposition.cp import CP as CP
from .decomposition.odeco import ODECO as ODECO
from .projection.multiway_pca import MultiwayPCA as MultiwayPCA
from .projection.principal_subspaces import PrincipalSubspaces as PrincipalSubspaces
from .mixture.low_rank_mixture import LowRankMixture as LowRankMixture
from .ica.tensor_ica import TensorICA as TensorICA
from .mixture.moment_mixture import MomentMixture as MomentMixture
from .measurement.tensor_completion import TensorCompletion as TensorCompletion
from .measurement.tensor_regression import TensorRegression as TensorRegression
from .network.hypergraph_communities import HypergraphCommunities as HypergraphCommunities
from .network.multilayer_communities import MultilayerCommunities as MultilayerCommunities
from .network.tensor_block_model import TensorBlockModel as TensorBlockModel
from .series.tensor_factor_model import TensorFactorModel as TensorFactorModel
from .series.cp_factor_model import CPFactorModel as CPFactorModel
from .series.tensor_ar import TensorAR as TensorAR
