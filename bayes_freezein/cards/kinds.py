"""The built-in kinds, by their names in a card."""

from bayes_freezein.physics.cosmology.base import Cosmology, Standard
from bayes_freezein.physics.cosmology.braneworld import GaussBonnet, RandallSundrum
from bayes_freezein.physics.cosmology.custom import Custom
from bayes_freezein.physics.cosmology.early_matter import EarlyMatter
from bayes_freezein.physics.cosmology.fast_expansion import FastExpansion
from bayes_freezein.physics.cosmology.power_law import PowerLaw
from bayes_freezein.physics.production.base import Production
from bayes_freezein.physics.production.constant_sigma_v import ConstantSigmaV
from bayes_freezein.physics.production.decay import Decay
from bayes_freezein.physics.production.higgs_portal import HiggsPortal
from bayes_freezein.physics.production.paper import Paper
from bayes_freezein.physics.production.rate import Rate
from bayes_freezein.physics.production.user_cross_section import FixedCrossSection
from bayes_freezein.physics.production.uv import UV

PRODUCTIONS: dict[str, type[Production]] = {
    "paper": Paper,
    "constant_sigma_v": ConstantSigmaV,
    "decay": Decay,
    "uv": UV,
    "higgs_portal": HiggsPortal,
    "cross_section": FixedCrossSection,  # type: ignore[type-abstract]
    "rate": Rate,
}
COSMOLOGIES: dict[str, type[Cosmology]] = {
    "standard": Standard,
    "power_law": PowerLaw,
    "randall_sundrum": RandallSundrum,
    "gauss_bonnet": GaussBonnet,
    "fast_expansion": FastExpansion,
    "early_matter": EarlyMatter,
    "custom": Custom,
}
