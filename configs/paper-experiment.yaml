# The first experiment of Figueiredo's paper, with the paper's own algorithm:
#   segtool wavelet-em samples/phantom.tif -c configs/paper-experiment.yaml
solver: gem
wavelet: haar
decimated: false
threshold: bayesshrink
inner: 4
epsilon: 0.001
classes:
  - {mean: 1, std: 0.5}
  - {mean: 2, std: 0.5}
  - {mean: 3, std: 0.5}
  - {mean: 4, std: 0.5}
