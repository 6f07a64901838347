"""Regression on tables: comparing models, choosing predictors, tuning, and applying a saved model."""
