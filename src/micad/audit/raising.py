"""Making cases of a test's hits, or of a sample's records."""

from collections.abc import Sequence

from micad.audit.population import Population
from micad.config import InputError
from micad.feedback.recording import Recorder
from micad.store.cases import add_chosen_case
from micad.store.decisions import Reviewer


def make_cases(population: Population, places: Sequence[int], reason: str, user: str) -> list[int]:
    """Give each of these records a case, unless it has one, and return the ids of their cases."""
    feed, ids = population.run.feed, []
    if population.run.manifest.is_trial:
        raise InputError("A trial has no cases. Add it to the feed first.")
    for name, rows in population.origins.take(places).groupby("run")["row"]:
        run = feed.find_run(str(name))
        if not run or "scored" not in run.manifest.rows:
            raise InputError(
                f"Row {rows.iloc[0]} came with {name}, which only trained the model or has been "
                "pruned, so it can have no case. Judge its table with `micad run`."
            )
        recorder = Recorder(run, run.summary(), rows, money=population.roles.money)
        with feed.workspace.database(write=True) as database:
            for row in rows:
                id, is_new = add_chosen_case(
                    database, feed.name, run.name, recorder.chosen_case(row, reason)
                )
                if is_new:
                    Reviewer(database, feed.name, user).log_event("made it a case", "", case_id=id)
                ids.append(id)
    return ids
