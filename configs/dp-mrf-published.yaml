# dp-mrf as published, with every setting given outright:
#   segtool dp-mrf samples/phantom.tif -c configs/dp-mrf-published.yaml
# On pixels this model favours too few classes; docs/models.md says why.
sites: pixels
features: raw
neighbours: 4
alpha: 1.3
beta: 0.7
delta: 0.5
size_weight: 1
temper: 1
prior: {mean: 1.0, strength: 0.2, dof: 3, scale: 0.6}
sweeps: 200
burn_in: 50
