from .assessment.evaluating import evaluate
from .assessment.populations import find_populations
from .core.bag_data import BagData
from .core.bags import Bags
from .core.errors import InputError
from .estimators.base import BagClassifier
from .estimators.class_to_bag.c2b import C2B
from .estimators.class_to_bag.isd import ISD
from .estimators.class_to_bag.m3i import M3I
from .estimators.kernel.kernel_c2b import KernelC2B
from .estimators.model import BagModel
from .estimators.prototypes import PrototypeWarning
from .estimators.registry import make_method
from .estimators.regression.base import BagRegressor
from .estimators.regression.model import RegressionModel
from .estimators.scaling import BagScaler
from .features.text import bags_from_documents
from .persistence.model_file import load_model, save_model
from .pipelines.catalog_datasets import BagsDataset
from .pipelines.launch import run_pipeline
from .readers.folders.media import read_media_folder
from .readers.leaks import LeakWarning
from .readers.reading import read_bags
from .tracking.serving import log_model

__all__ = [
    "C2B",
    "ISD",
    "M3I",
    "BagClassifier",
    "BagData",
    "BagModel",
    "BagRegressor",
    "BagScaler",
    "Bags",
    "BagsDataset",
    "InputError",
    "KernelC2B",
    "LeakWarning",
    "PrototypeWarning",
    "RegressionModel",
    "bags_from_documents",
    "evaluate",
    "find_populations",
    "load_model",
    "log_model",
    "make_method",
    "read_bags",
    "read_media_folder",
    "run_pipeline",
    "save_model",
]
__version__: str
