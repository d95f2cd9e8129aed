"""Cases: what a person decides with one verdict.

`building` makes every `Case` that the report, the database, `explain` and `Detector` show, from
findings and scores. `explaining` is the optional further step, which needs the model.
"""
