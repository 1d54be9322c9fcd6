"""The formats that are known by what only they contain. A reader returns None for another's."""

from importlib import import_module

_IN_ORDER = (
    "edf_annotations wfdb_notes review scoringhero dreem philips_rml profusion nsrr elan zurich"
    " visbrain domino remlogic noxturnal hypnod_csv hypnod_annot bids ucddb alice"
)
READERS = [import_module(f"{__name__}.{name}").read for name in _IN_ORDER.split()]
