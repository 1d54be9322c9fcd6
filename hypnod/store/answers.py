"""A stored night's review.

A night that dropped out is stored in parts. `parts` gives each one's id and its first epoch in the
whole, in order. An answer is stored with its own part, and counts its epochs from there.
"""

from collections.abc import Collection, Iterator, Mapping

from hypnod.formats.answers import ANSWER, Answer, Answers
from hypnod.store.database import transaction
from hypnod.store.nights import NIGHT_KEY, Store


def read_answers(store: Store, parts: Mapping[str, int]) -> Answers:
    return Answers.of(answer for _, answer in _rows(store, parts))


def change_answers(
    store: Store, parts: Mapping[str, int], add: Collection[Answer], remove: Collection[Answer]
) -> None:
    execute = store.connection.execute
    with transaction(store.connection):
        for rowid, answer in list(_rows(store, parts)):
            if answer in remove:
                execute("DELETE FROM answers WHERE rowid = ?", (rowid,))
        for answer in add:
            night_id = [name for name, first in parts.items() if first <= answer.epoch][-1]
            text = answer.shifted(-parts[night_id]).model_dump_json(exclude_none=True)
            execute(f"INSERT INTO answers VALUES ({NIGHT_KEY}, ?)", (night_id, text))


def _rows(store: Store, parts: Mapping[str, int]) -> Iterator[tuple[int, Answer]]:
    select = f"SELECT rowid, answer FROM answers WHERE night = {NIGHT_KEY} ORDER BY rowid"
    for night_id, first_epoch in parts.items():
        store.night(night_id)  # This raises if the night has been deleted meanwhile.
        for rowid, text in store.connection.execute(select, (night_id,)):
            yield rowid, ANSWER.validate_json(text).shifted(first_epoch)
