"""The scoring formats that have a mark of their own, such as a suffix, a tag or a heading.

Each module's `read` returns None for a file of another format. They are tried in order, and a file
that none of them takes is read as a plain table or list.
"""

from importlib import import_module

_IN_ORDER = (
    "edf_annotations wfdb_notes signals review scoringhero dreem philips_rml profusion nsrr elan"
    " zurich visbrain domino remlogic noxturnal hypnod_csv hypnod_annot bids ucddb alice"
)
READERS = [import_module(f"{__name__}.{name}").read for name in _IN_ORDER.split()]
