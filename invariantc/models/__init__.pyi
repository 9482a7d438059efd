from .base import ContractionEstimator as ContractionEstimator
from .programs import Programs as Programs
