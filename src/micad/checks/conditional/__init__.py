"""Calibrated MICAD: how improbable each value is, given the rest of its record.

`docs/method.md` explains the method. Start reading at `plan.py`, which fits, and at `engine.py`,
which judges records. These words are used throughout:

raw       Encoded records, shaped (variables, records), with NaN for a blank.
feature   What is modelled of a variable. A date has several features, other variables have one.
code      A feature's value as a small integer: a blank, a level, a point mass or a bin.
rank      A predictor's value as one of 64 integers, on which trees split.
z         A number on its working scale, where it has a centre of 0 and a spread of about 1.
p, q      The probability of a value if it is sound, and if it is an error.
evidence  log(q (1 - p) / p), in nats.
fold      One of the 2 to 5 parts of the reference. "The model of a fold" is fitted on the other
          folds, and judges the records of that one.
"""
