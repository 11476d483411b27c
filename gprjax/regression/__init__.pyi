# The public names. Editors read this file, and `__init__.py` loads each name from it on first use.

from .calibration import Calibration as Calibration
from .decisions.next_runs import suggest as suggest
from .decisions.question import Constraint as Constraint
from .decisions.scenario import Scenario as Scenario
from .decisions.scenario import maximise as maximise
from .decisions.scenario import minimise as minimise
from .draws import Draws as Draws
from .exact import GP as GP
from .fitting.fit import fit as fit
from .fitting.fit import fit_many as fit_many
from .means import ConstantMean as ConstantMean
from .means import LinearMean as LinearMean
from .posterior import Doubt as Doubt
from .sparse import SparseGP as SparseGP
from .surrogate import Surrogate as Surrogate
