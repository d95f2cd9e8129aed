import numpy as np
import pandas as pd
import pytest

TOWNS = {"AB1": "Ashford", "BC2": "Brighton", "CD3": "Carlisle", "DE4": "Doncaster"}
FIRMS = ["Eversheds", "Northgate Hire", "Capita", "Veolia Waste", "Balfour Group", "Kier Build"]


@pytest.fixture(scope="session")
def orders():
    """`orders(rows, seed)`: sound synthetic orders, as text and numbers."""

    def orders(rows=600, seed=0):
        random = np.random.default_rng(seed)
        areas = np.array([f"{area} {k}XY" for area in TOWNS for k in range(6)])
        postcode, units = random.choice(areas, rows), random.integers(1, 40, rows)
        price = random.integers(200, 9000, rows) / 100
        return pd.DataFrame(
            {
                "order_id": [f"N{seed}-{k:05}" for k in range(rows)],
                "supplier": random.choice(FIRMS, rows),
                "postcode": postcode,
                "town": [TOWNS[each[:3]] for each in postcode],
                "phone": [f"0{each}" for each in random.integers(10**9, 2 * 10**9, rows)],
                "depot": random.choice(["north", "south", "east", "west"], rows),
                "units": units,
                "price": price,
                "total": (units * price).round(2),
            }
        )

    return orders
