-- A record is known by its `feed` and its `key`, in every table.

-- What people decided. These tables are only ever added to.
create table if not exists verdicts (
    seq integer primary key,
    feed text not null,
    key text not null,
    verdict text check (verdict in ('anomaly', 'normal')),  -- null takes a verdict back
    run text not null,
    row integer not null,
    record text not null,       -- its values, as JSON
    written text not null,      -- those that its source wrote otherwise, as JSON
    named text not null,        -- how the file of verdicts named the record
    source text not null,       -- a hash of all that this file said; empty for the app
    taken text not null,
    user text not null default '',
    event integer               -- the action in the app that gave it
);
create index if not exists verdicts_by_event on verdicts (event) where event is not null;
create index if not exists verdicts_by_key on verdicts (feed, key);
create index if not exists verdicts_on_records on verdicts (feed, key, seq, verdict)
    where record != '{}';
create table if not exists corrections (
    seq integer primary key,
    feed text not null,
    key text not null,
    variable text not null,
    value text,                 -- empty for a blank; null takes a correction back
    user text not null,
    taken text not null,
    event integer
);
create index if not exists corrections_by_event on corrections (event) where event is not null;
create index if not exists corrections_by_key on corrections (feed, key, variable);
create table if not exists events (
    seq integer primary key,
    feed text not null,
    case_id integer,
    key text,                   -- the record that a line of a file was about
    user text not null,
    taken text not null,
    action text not null,
    text text not null,
    change text,                -- as JSON; under `done`, what it set for its case as a whole
    undoes integer,
    version integer,            -- that of the case, as its author saw it; null if it is for good
    record integer,             -- the one record of a group that it was about
    part_of integer             -- the first event of an action on several cases
);
create index if not exists events_by_user on events (user, seq) where version is not null;
create index if not exists events_by_action on events (part_of) where part_of is not null;
create index if not exists events_by_case on events (case_id);
create index if not exists events_by_key on events (key);
create index if not exists events_by_undoing on events (undoes) where undoes is not null;
create trigger if not exists verdicts_stay before update on verdicts
    begin select raise(abort, 'append only'); end;
create trigger if not exists corrections_stay before update on corrections
    begin select raise(abort, 'append only'); end;
create trigger if not exists events_stay before update on events
    begin select raise(abort, 'append only'); end;

create table if not exists exceptions (
    id integer primary key,
    feed text not null,
    kind text not null,         -- as JSON
    why text not null,
    until text,
    user text not null,
    taken text not null,
    revoked_by text,
    revoked text
);
create table if not exists lessons (
    seq integer primary key, feed text not null, taken text not null, outcome text not null
);

-- The kinds and roles that reviewers chose, for a table with these columns. Both are JSON.
create table if not exists column_choices (
    feed text not null,
    columns text not null,
    settings text not null,
    user text not null,
    taken text not null,
    primary key (feed, columns)
);

create table if not exists renames (  -- the new names of columns that reviewers accepted
    feed text not null,
    written text not null,      -- the name in the files
    meant text not null,        -- that in the model
    user text not null,
    taken text not null,
    primary key (feed, written)
);

-- The state of the batches. store/batches.py describes the columns.
create table if not exists batches (
    feed text not null,
    key text not null,
    name text not null,
    arrived text,
    state text not null check (state in ('waiting', 'refused', 'scored', 'superseded')),
    why text not null,
    run text,
    tries integer not null,
    refused_under text,
    was_scored integer not null,
    primary key (feed, key)
);
create table if not exists superseded_runs (run text primary key, by_run text, why text not null);
create table if not exists inbox_files (  -- so that an unchanged file is not read every night
    feed text not null,
    name text not null,
    stamp text not null,        -- its times and size, as JSON
    content text not null,      -- its SHA-256
    primary key (feed, name)
);
create table if not exists overdue_notices (feed text primary key, last_arrival text not null);

-- The batches whose records a feed remembers. schemas/stages.py describes the columns.
create table if not exists history (
    feed text not null,
    number integer not null,
    run text not null,
    arrived text not null,
    is_training integer not null,
    content text,
    records integer not null,
    broken text not null,
    stamp text not null,
    seen text not null,         -- when any of its records last came in a batch
    primary key (feed, number)
);
-- The runs of an earlier format whose records have yet to join that history.
create table if not exists unremembered_runs (run text primary key, feed text not null);
create table if not exists changes (  -- a row each time that a case's record comes again
    seq integer primary key autoincrement,
    feed text not null,
    key text not null,
    run text not null,          -- where its new version lies
    row integer not null,
    former_run text not null,
    former_row integer not null,
    cells text not null,        -- each `variable` that changed, `before` and `after`, as JSON
    money real,                 -- by how much the record's money changed
    mended integer not null,
    taken text not null,
    reopened_by integer         -- the event by which a reviewer took `mended` back
);
create index if not exists changes_by_key on changes (feed, key, seq);
create index if not exists changes_by_run on changes (run);
create index if not exists changes_by_former_run on changes (former_run);

-- What the runs found. Long values lie apart from the tables that pages scan.
create table if not exists runs (
    name text primary key,
    feed text not null,
    title text not null,
    day text not null,          -- the middle of the data's own period
    unflagged integer not null,
    unlisted integer not null,  -- cases past the limit
    incidents text not null,
    held_back text not null,
    from_app integer not null default 0,
    about text not null         -- the columns, their roles, the threshold and the exact rules
);
create table if not exists cases (
    id integer primary key autoincrement,
    feed text not null,
    kind text not null,         -- the leading check, or 'sample' for a record drawn at random
    variable text not null,     -- that check's, or empty
    checks text not null,       -- all of them, between commas
    raised_level text,          -- as its newest run gave it; null for a random record
    raised text not null,
    day text not null,
    score real not null,
    more integer not null,      -- records of its group that are not stored
    currency text not null default '',  -- the code or sign of its money, if that is known
    -- These follow from the records, the log of events and the exceptions in force.
    version integer not null default 0, -- it grows with each change
    assignee text,
    follow integer not null default 0,
    exception integer,
    status text not null default 'open',
    size integer not null default 0,    -- 0 once no run that counts holds it
    stake real not null default 0,      -- its size, whatever the sign
    confirmed real not null default 0,  -- by how much its confirmed records are too high
    too_low real not null default 0,    -- or too low
    put_right real not null default 0,  -- by how much mending has changed its records' money
    level text,                 -- after the verdicts on its kind: see store/levels.py
    tier integer not null default -1
);
create index if not exists cases_by_checks on cases (feed, checks);
create index if not exists cases_by_kind on cases (feed, kind, variable, status, raised_level, size);
create index if not exists cases_by_tier
    on cases (tier, stake, score, -id, size, kind, status, checks, feed, currency);
create index if not exists cases_by_stake
    on cases (stake, score, -id, size, kind, status, checks, feed, currency);
create index if not exists cases_by_score on cases (score, -id, size, kind, status, checks, feed);
create index if not exists cases_by_day
    on cases (day, kind, currency, status, stake, confirmed, too_low, put_right, size, feed);
create index if not exists cases_by_currency on cases (feed, currency);
create index if not exists cases_by_exception on cases (exception) where exception is not null;
create index if not exists cases_by_assignee on cases (feed, assignee);
create table if not exists headlines (case_id integer primary key, text text not null);
create table if not exists records (
    id integer primary key autoincrement,
    case_id integer not null,
    feed text not null,
    key text,                   -- null once it has left a random sample for a case of its own
    kind text,                  -- the check and the variable, if all its findings have the same
    variable text,
    faults text not null default '[]',  -- the check and the variable of each finding, as JSON
    party text,
    party_name text,            -- as it is shown
    repair text,                -- the column and the value that can be accepted, as JSON
    stake real,
    corrected real,             -- by how much its corrections lower its money
    cause_only integer not null default 0,  -- whether its verdict leaves the record's rest open
    verdict text,
    mended integer not null default 0,  -- whether its newest version lacks the fault
    put_right real,
    counts integer not null default 1,  -- whether a run that counts holds it
    name text not null
);
create index if not exists records_by_case on records (case_id);
create index if not exists records_by_faults on records (feed, faults);
create index if not exists records_by_party on records (feed, party);
create unique index if not exists records_by_key on records (feed, key);
create table if not exists evidence (
    id integer primary key,     -- the record's
    run text not null,
    row integer not null,
    shape text not null,        -- a hash of the names and kinds of the columns that identified it
    record text not null,
    written text not null,
    details text not null,      -- a schemas.cases.Case
    is_rejected integer not null default 0,
    worth text not null default '[]'    -- how its money follows from its values: see store/money.py
);
create index if not exists rejected_evidence on evidence (id) where is_rejected;
create index if not exists evidence_by_shape on evidence (shape);
create table if not exists words (id integer primary key, case_id integer not null, text text not null);
create table if not exists cells (
    feed text, name text, value collate nocase, record integer,
    primary key (feed, name, value, record)
) without rowid;
create table if not exists sightings (
    run text, row integer, record integer, primary key (run, row, record)
) without rowid;
create index if not exists sightings_by_record on sightings (record);
create table if not exists payments (
    feed text, party text, day text, amount real,
    currency text not null default '',
    document text not null default '',  -- its invoice or document number
    run text not null,
    times integer not null,     -- how many of one table's records have these values
    primary key (feed, party, day, amount, currency, document)
) without rowid;
create table if not exists party_details (  -- what belongs to a party, such as its bank account
    feed text, party text, name text, value text,
    first_day text not null,
    last_day text not null,
    primary key (feed, party, name, value)
) without rowid;

-- Who may log in. Tokens are stored as their hashes.
create table if not exists users (
    name text primary key collate nocase,
    hash text not null,
    feeds text                  -- the feeds that the user sees, as a JSON list; null for all
);
create table if not exists tokens (
    hash text primary key, kind text not null, user text not null collate nocase, expires real not null
);
create table if not exists attempts (name text not null collate nocase, address text not null, at real not null);
