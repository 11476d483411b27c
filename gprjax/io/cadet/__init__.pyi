# The public names. Editors read this file, and `__init__.py` loads each name from it on first use.

from .cadet_process import from_cadet_process as from_cadet_process
from .cadet_process import to_cadet_process as to_cadet_process
from .exporting.export import Export as Export
from .exporting.export import export as export
from .gp_binding import load_binding as load_binding
from .reading.process import read as read
from .writing.process import write as write
