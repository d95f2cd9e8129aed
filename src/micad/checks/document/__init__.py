"""Checks of invoices, orders and other documents of several lines."""
