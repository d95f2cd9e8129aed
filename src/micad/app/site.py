"""What every page is given: the workspace, who is asking, and their form."""

import hashlib
import hmac
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel

from micad.app.jobs import Jobs
from micad.config.operations import AppSettings
from micad.report.templating import environment
from micad.store import users
from micad.store.database import Database, transaction
from micad.store.files import digest
from micad.store.layout import Workspace

_FORM_BYTES = 100_000


class Site:
    def __init__(self, workspace: Workspace, config: Path | None, settings: AppSettings) -> None:
        self.workspace, self.config, self.settings = workspace, config, settings
        self.jobs = Jobs(workspace, config)
        # Cookies ignore the port, so each workspace needs a name of its own.
        self.cookie = f"micad-{digest(str(self.workspace.root))[:8]}"


@dataclass
class Visit:
    """A request of a user who is logged in. Each of their forms must carry `token`."""

    site: Site
    workspace: Workspace
    user: str
    token: str
    form: dict[str, str]
    did: int  # the event that led to this page, if any

    def database(self, *, write: bool = False) -> AbstractContextManager[Database]:
        return transaction(self.workspace.root, write=write)

    def page(self, name: str, **values: Any) -> HTMLResponse:
        return page(name, visit=self, **values)


def page(name: str, status: int = 200, **values: Any) -> HTMLResponse:
    template = environment("micad.app").get_template(f"{name}.html")
    return HTMLResponse(template.render({"visit": None, "link": link, **values}), status)


def link(path: str, view: BaseModel | None = None, **changes: Any) -> str:
    """Return a path with a view's filters, some of them changed."""
    given = {**(view.model_dump(exclude_defaults=True) if view else {}), **changes}
    query = urlencode({name: value for name, value in given.items() if value is not None})
    return f"{path}?{query}" if query else path


def go(path: str, view: BaseModel | None = None, **changes: Any) -> RedirectResponse:
    return RedirectResponse(link(path, view, **changes), 303)


async def _form(request: Request) -> dict[str, str]:
    body = b""
    if request.method == "POST":
        async for chunk in request.stream():
            if len(body := body + chunk) > _FORM_BYTES:
                raise HTTPException(413, f"A form can hold {_FORM_BYTES:,} bytes at most.")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_form)]


def _visit(request: Request, form: Form, did: int = 0) -> Visit:
    site: Site = request.app.state.site
    session = request.cookies.get(site.cookie, "")
    with transaction(site.workspace.root) as database:
        user = users.holder(database, "session", session)
    if user is None:
        here = f"{quote(request.url.path)}?{request.url.query}".removesuffix("?")
        back = here if request.method == "GET" and here != "/" else None
        raise HTTPException(303, headers={"Location": link("/login", next=back)})
    token = hashlib.sha256(f"form {session}".encode()).hexdigest()
    sent = form.get("token") or request.headers.get("x-token", "")
    if request.method != "GET" and not hmac.compare_digest(sent.encode(), token.encode()):
        raise HTTPException(403, "This form is from an earlier login. Load the page anew.")
    request.state.visit = Visit(site, site.workspace, user, token, form, did)
    return request.state.visit


Visiting = Annotated[Visit, Depends(_visit)]
