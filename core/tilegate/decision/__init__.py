"""From a model's scores to a verdict.

`evidence` is what the model found, and `policy` holds the rules. `decide` applies one to the other.
"""
