"""A small shop, whose tables have every shape that `related` takes."""

import random
from datetime import date, datetime, timedelta

from tests.support import fits

START = datetime(2023, 1, 1)
DAYS = 400
CUSTOMERS = 150


def _rows():
    draw = random.Random(3)
    rows = {name: [] for name in ("customers", "products", "orders", "lines", "tickets")}
    rows["products"] = [(number, ["tea", "it's", "猫"][number % 3], 2.5 * number) for number in range(1, 7)]
    for customer in range(1, CUSTOMERS + 1):
        joined, gap = draw.randrange(150), draw.choice([8, 30, 200])
        seen = date(2024, 1, 1) + timedelta(customer % 30)
        rows["customers"].append(
            (customer, draw.choice("NS"), (START + timedelta(joined)).date(), seen, f"c{customer}")
        )
        day = joined + 1 + draw.expovariate(1 / gap)
        while day < DAYS:
            # Many orders lie exactly at midnight, where a date and a timestamp meet.
            placed = START + timedelta(days=int(day), hours=draw.choice([0, 0, 9, 23]))
            shipped = (placed + timedelta(draw.randrange(20))).date() if draw.random() < 0.9 else None
            total = draw.choice([None, 1e15, 0.1]) if draw.random() < 0.15 else round(draw.uniform(1, 90), 2)
            order = len(rows["orders"]) + 1
            rows["orders"].append((order, customer, placed, shipped, total, draw.choice(["web", "web", "shop"])))
            rows["lines"] += [(order, product, draw.randint(1, 9)) for product in draw.sample(range(1, 7), 2)]
            day += draw.expovariate(1 / gap)
        rows["tickets"] += [(customer, (START + timedelta(draw.randrange(DAYS))).date()) for _ in range(customer % 4)]
    return rows


ROWS = _rows()
_COLUMNS = {
    "customers": "id integer PRIMARY KEY, region text, joined date, seen date, name text",
    "products": "id integer PRIMARY KEY, kind text, price numeric(6, 2)",
    "orders": """id bigint PRIMARY KEY, customer_id integer REFERENCES customers, placed_at timestamp, shipped_on date,
                 total float8, channel varchar(8)""",
    "lines": "order_id bigint REFERENCES orders, product_id integer REFERENCES products, units smallint",
    "tickets": "customer_id integer REFERENCES customers, opened date",
}


def load(db):
    for table, columns in _COLUMNS.items():
        fits.load(db, table, columns, ROWS[table])
