"""Learn policies from sparse, poisoned logs, with proved estimators and critics."""
