"""Tables beside a feed's own, such as its vendors and orders, joined to its records."""
