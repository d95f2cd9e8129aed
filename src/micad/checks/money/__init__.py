"""Checks of ledgers: overpayments, invoices paid twice, and what changes over time."""
