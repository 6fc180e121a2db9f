"""The default learner: screen a log, propose policies, and select one."""
