"""What a user has typed on a page and not yet stored, so that no click and no refusal loses it."""

from dataclasses import dataclass, field, replace
from threading import Lock
from urllib.parse import parse_qsl, urlsplit

_MOST_DRAFTS = 1_000  # of all users; the oldest go first
_NAME_THE_PAGE = ("case", "record")  # the other parts of a query only choose a view
_NOT_TYPED = ("token", "page", "version", "action")


@dataclass(frozen=True)
class Draft:
    """A form's fields; and, until that has been shown, why it was refused and with which status."""

    typed: dict[str, str] = field(default_factory=dict)
    refusal: str = ""
    status: int = 200


class Drafts:
    """Each user's draft for each page. They are held in memory, for as long as the app runs."""

    def __init__(self) -> None:
        self._drafts: dict[tuple[str, ...], Draft] = {}
        self._lock = Lock()

    def keep(
        self, user: str, page: str, form: dict[str, str], refusal: str = "", status: int = 200
    ) -> None:
        """Keep a form's fields for the page with this address, in place of any earlier ones."""
        typed = {name: text for name, text in form.items() if name not in _NOT_TYPED}
        with self._lock:
            self._drafts.pop(_key(user, page), None)
            self._drafts[_key(user, page)] = Draft(typed, refusal, status)
            if len(self._drafts) > _MOST_DRAFTS:
                del self._drafts[next(iter(self._drafts))]

    def discard(self, user: str, page: str) -> None:
        """Forget the draft for a page, whose form has now been sent."""
        with self._lock:
            self._drafts.pop(_key(user, page), None)

    def to_show(self, user: str, page: str) -> Draft:
        """Return the draft for a page, or an empty one. Its refusal is returned only once."""
        with self._lock:
            draft = self._drafts.get(_key(user, page), Draft())
            if draft.refusal:
                self._drafts[_key(user, page)] = replace(draft, refusal="", status=200)
        return draft


def _key(user: str, page: str) -> tuple[str, ...]:
    address = urlsplit(page)
    query = dict(parse_qsl(address.query))
    return user, address.path, *(query.get(name, "") for name in _NAME_THE_PAGE)
