"""The scikit-learn estimators: their options, their input in memory or in Dask, and summaries."""
