"""Forecasting: continuing time series."""
