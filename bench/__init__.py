"""pgkeras against export-then-train, as ratios from one run. docs/performance.md gives the method."""
