"""Notes what a screen shows and which of its fields hold passwords, for redaction to go by."""

from weblica.env.session import Session
from weblica.env.web.password_fields import read_fields
from weblica.snapshots.format.spool import Spool
from weblica.snapshots.redaction.sightings import Sighting, add_sighting


async def note_sighting(spool: Spool, visit: int, step: int, session: Session, text: str) -> None:
    """`text` is that of the step's observation."""
    fields = await read_fields(session)
    shown = "\n".join([text, *(field.value for field in fields if not field.is_secret)])
    passwords = [(field.name, field.value) for field in fields if field.is_secret]
    add_sighting(spool, Sighting(visit=visit, step=step, text=shown, passwords=passwords))
