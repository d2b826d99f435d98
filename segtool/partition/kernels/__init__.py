"""The sampler's moves, for dp-mrf and hdp alike. docs/models.md states the posterior that they keep.

Sites sit at tables, and a table serves one class. In dp-mrf there is one group and each table is its own class.
Both likelihoods are exponential families, so the log-likelihood of any set of sites under a class is the dot
product of their summed statistics with the class's natural parameters.
"""
