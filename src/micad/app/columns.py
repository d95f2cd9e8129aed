"""The page that shows how a run's table was understood, and lets a reviewer correct that."""

from typing import Any, NamedTuple, get_args

from fastapi import APIRouter, HTTPException, Response

from micad.app.site import Visit, Visiting, redirect
from micad.config import InputError
from micad.config.reading import Kind
from micad.config.settings import NO_COLUMN
from micad.core.as_written import written
from micad.runs.rejudging import open_runs_to_rejudge
from micad.schemas.columns import Column
from micad.store.column_choices import choices_for, choices_of, save_choices
from micad.store.records import read_part
from micad.store.runs import JUDGING_KINDS, Run
from micad.store.stage_files import RECORDS

_SAMPLE_ROWS = 200  # in which the sample values are looked for
_SAMPLE_VALUES = 4


class RoleOption(NamedTuple):
    """A role in an analyst's words, and the kind that its column must have, if only one will do."""

    words: str
    kind: Kind | None = None


ROLE_OPTIONS = {
    "entity": RoleOption("The party"),
    "entity_name": RoleOption("The party's name"),
    "amount": RoleOption("The amount", "number"),
    "date": RoleOption("The date", "date"),
    "reference": RoleOption("The invoice number"),
    "document": RoleOption("The document"),
    "quantity": RoleOption("The quantity", "number"),
    "unit_price": RoleOption("The unit price", "number"),
    "item": RoleOption("The item"),
    "currency": RoleOption("The currency"),
    "account": RoleOption("The account"),
    "debit": RoleOption("The debit", "number"),
    "credit": RoleOption("The credit", "number"),
    "user": RoleOption("Who entered it"),
    "entered": RoleOption("The day of entry", "date"),
}

router = APIRouter()


@router.get("/runs/{name}/columns")
def columns_page(visit: Visiting, name: str, kept: bool = False) -> Response:
    """Show each column's kind and role beside some of its values.

    With `kept`, say that the choices were stored, though the table could not be judged again.
    """
    run = _judged_run(visit, name)
    summary, columns = run.summary(), run.columns()
    sample = read_part(run.folder / RECORDS, 0)[:_SAMPLE_ROWS]
    values = {
        column.name: list(written(sample, column.name).dropna().unique()[:_SAMPLE_VALUES])
        for column in columns
        if column.name in sample
    }
    return visit.page(
        "columns",
        run=run,
        summary=summary,
        columns=columns,
        values=values,
        roles=_roles_of(run),
        kinds=get_args(Kind),
        role_options=ROLE_OPTIONS,
        has_choices=choices_for(choices_of(run.feed), values) is not None,
        kept=kept,
    )


@router.post("/runs/{name}/columns")
def change_columns(visit: Visiting, name: str) -> Response:
    """Keep the form's changes for the feed, or forget the earlier ones; and judge again."""
    run = _judged_run(visit, name)
    columns = run.columns()
    names = [column.name for column in columns]
    earlier = choices_for(choices_of(run.feed), names)
    settings: dict[str, Any] = {}
    if visit.form.get("action") != "forget":
        changes = _changes(visit.form, columns, _roles_of(run))
        if not changes:
            raise InputError("Nothing was changed. Choose another kind or role for a column.")
        settings = _merged(earlier.settings if earlier else {}, changes)
    with visit.database(write=True) as database:
        save_choices(database, run.feed.name, visit.user, names, settings, replacing=earlier)

    runs = open_runs_to_rejudge(run, visit.site.config)
    if not runs:
        return redirect(f"/runs/{run.name}/columns", kept=1)
    *before, last = [("resume", new.name) for new in runs]
    visit.site.jobs.start(*last, after=before)
    return redirect(f"/runs/{runs[-1].name}", watch=1)


def _judged_run(visit: Visit, name: str) -> Run:
    """Return a run that has judged a table. Any other is a 404."""
    run = visit.run(name)
    if run.manifest.state != "completed" or run.manifest.kind not in JUDGING_KINDS:
        raise HTTPException(404, "This run has not judged a table.")
    return run


def _roles_of(run: Run) -> dict[str, str | None]:
    """Return the column that the run took for each role that can be chosen."""
    summary = run.summary()
    roles = summary.model_dump(include=set(ROLE_OPTIONS)) | summary.roles
    return {role: roles.get(role) for role in ROLE_OPTIONS}


def _changes(
    form: dict[str, str], columns: list[Column], roles: dict[str, str | None]
) -> dict[str, Any]:
    """Return, as settings, where the form differs from the kinds and `roles` that a run took.

    The form has `kind-N` for the Nth column, and `role-NAME` with the place of that role's column.
    Raises InputError for a role whose column is of the wrong kind.
    """
    kinds = {c.name: form.get(f"kind-{place}", c.kind) for place, c in enumerate(columns)}
    kinds |= {column.name: column.kind for column in columns if column.table}
    if not set(kinds.values()) <= set(get_args(Kind)):
        raise InputError("That is no kind of column.")
    changed_kinds = {c.name: {"kind": kinds[c.name]} for c in columns if kinds[c.name] != c.kind}
    changes: dict[str, Any] = {"columns": changed_kinds} if changed_kinds else {}

    by_place = {str(place): column.name for place, column in enumerate(columns)}
    for role, option in ROLE_OPTIONS.items():
        chosen = by_place.get(form[f"role-{role}"]) if f"role-{role}" in form else roles[role]
        if chosen and option.kind and kinds[chosen] != option.kind:
            raise InputError(
                f"{option.words} must be a column of {option.kind}s, and '{chosen}' is not. "
                "Change its kind too, or choose another."
            )
        if chosen != roles[role]:
            changes[role] = chosen or NO_COLUMN
    return changes


def _merged(earlier: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return the earlier choices with the changes, which add to the columns' kinds."""
    kinds = earlier.get("columns", {}) | changes.get("columns", {})
    return earlier | changes | ({"columns": kinds} if kinds else {})
