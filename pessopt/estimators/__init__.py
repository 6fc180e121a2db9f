"""The robust sparse regressions as scikit-learn estimators."""
