"""How large regions must be: scores, their quantile Q, and its adaptation."""
