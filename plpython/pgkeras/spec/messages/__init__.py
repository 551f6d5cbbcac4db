"""What the driver, a site and a worker ask of one another. Each request is a dataclass that names its reply's type."""
