from .base import BagClassifier
from .baselines.b2c import B2C
from .baselines.b2c_m import B2CM
from .baselines.citation_knn import CitationKNN
from .baselines.dd import DiverseDensity
from .baselines.dd_svm import DDSVM
from .baselines.dm import DM
from .baselines.em_dd import EMDD
from .baselines.mi_svm_bag import MISVMBag
from .baselines.mi_svm_instance import MISVMInstance
from .baselines.migraph import MiGraph
from .baselines.mildml import MildML
from .baselines.miles import MILES
from .baselines.mimlboost import MIMLBoost
from .baselines.mimlsvm import MIMLSVM
from .baselines.mimlsvm_plus import MIMLSVMPlus
from .baselines.pooled_svm import PooledSVM
from .baselines.pooled_trees import PooledTrees
from .baselines.prior import Prior
from .class_to_bag.c2b import C2B
from .class_to_bag.isd import ISD
from .class_to_bag.m3i import M3I
from .codebook.codebook import Codebook
from .kernel.auto import Auto
from .kernel.kernel_c2b import KernelC2B
from .model import BagModel
from .networks.attention import GatedAttention
from .networks.mi_net import MiNet
from .ordinal import AutoOrdinal, CodebookOrdinal, OrdinalModel, PriorOrdinal
from .regression.auto import AutoRegressor
from .regression.base import BagRegressor
from .regression.codebook import CodebookRegressor
from .regression.kernel_c2b import KernelC2BRegressor
from .regression.measured_bags import MeasuredBags
from .regression.model import RegressionModel
from .regression.networks import GatedAttentionRegressor, MiNetRegressor
from .regression.pooled_svm import PooledSVMRegressor
from .regression.pooled_trees import PooledTreesRegressor
from .regression.prior import PriorRegressor
from .scaling import BagScaler
from .super_bags import SuperBags
from .survival.auto import AutoSurvival
from .survival.codebook import CodebookSurvival
from .survival.model import SurvivalModel
from .survival.networks import GatedAttentionSurvival
from .survival.prior import PriorSurvival
from .witness.witness import Witness

__all__ = [
    "B2C",
    "B2CM",
    "C2B",
    "DDSVM",
    "DM",
    "EMDD",
    "ISD",
    "M3I",
    "MILES",
    "MIMLSVM",
    "Auto",
    "AutoOrdinal",
    "AutoRegressor",
    "AutoSurvival",
    "BagClassifier",
    "BagModel",
    "BagRegressor",
    "BagScaler",
    "CitationKNN",
    "Codebook",
    "CodebookOrdinal",
    "CodebookRegressor",
    "CodebookSurvival",
    "DiverseDensity",
    "GatedAttention",
    "GatedAttentionRegressor",
    "GatedAttentionSurvival",
    "KernelC2B",
    "KernelC2BRegressor",
    "MIMLBoost",
    "MIMLSVMPlus",
    "MISVMBag",
    "MISVMInstance",
    "MeasuredBags",
    "MiGraph",
    "MiNet",
    "MiNetRegressor",
    "MildML",
    "OrdinalModel",
    "PooledSVM",
    "PooledSVMRegressor",
    "PooledTrees",
    "PooledTreesRegressor",
    "Prior",
    "PriorOrdinal",
    "PriorRegressor",
    "PriorSurvival",
    "RegressionModel",
    "SuperBags",
    "SurvivalModel",
    "Witness",
]
